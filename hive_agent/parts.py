"""The long-lived parts of one agent, which its loops and its tools share."""

from hive_agent.alerts import Alerts
from hive_agent.bell import Bell
from hive_agent.brakes import Brakes
from hive_agent.incidents import Incidents
from hive_agent.journal import Journal
from hive_agent.presence import Presence
from hive_agent.progress import ProgressKeeper
from hive_agent.questions import Questions
from hive_agent.settings import Settings
from hive_agent.spec import Spec
from swarm_wire.client.dialer import Dialer
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.link import agent_link
from swarm_wire.client.mailbox import Mailbox
from swarm_wire.client.roster import Roster
from swarm_wire.client.sender import Sender


class Parts:
    def __init__(self, spec: Spec, dialer: Dialer, journal: Journal) -> None:
        name, seed = spec.name, dialer.seed
        self.spec = spec
        self.journal = journal
        self.bell = bell = Bell()
        self.alerts = Alerts(bell)
        self.link = link = agent_link(name, dialer)
        self.roster = Roster(link)
        self.events = EventLog(link, name)
        self.mailbox = Mailbox(link, name, seed)
        self.settings = Settings(spec, link, journal, bell)
        self.incidents = Incidents(journal, self.settings.control, bell)
        self.progress = ProgressKeeper(name, link, journal, bell)
        self.progress.on_succession.append(self.incidents.end_all)
        self.brakes = Brakes(link, self.settings, self.progress, bell)
        self.presence = Presence(
            spec, link, self.settings, self.progress, self.brakes, self.alerts, self.incidents, bell
        )
        self.questions = Questions(self)
        self.sender = Sender(
            name, link, self.roster, self.events, self.settings.control, journal, seed
        )
