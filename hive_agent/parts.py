"""The long-lived parts of one agent, which its loops and its tools share."""

from hive_agent.journal import Journal
from hive_agent.presence import Presence
from hive_agent.settings import Settings
from hive_agent.spec import Spec
from swarm_wire import grants
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.link import Link
from swarm_wire.client.mailbox import Mailbox
from swarm_wire.client.roster import Roster
from swarm_wire.client.sender import Sender


class Parts:
    def __init__(self, spec: Spec, seed: str, journal: Journal) -> None:
        name = spec.name
        self.spec = spec
        self.journal = journal
        self.link = Link(spec.url, seed, name=name, inbox=grants.inbox_prefix(name))
        self.roster = Roster(self.link)
        self.events = EventLog(self.link, name)
        self.mailbox = Mailbox(self.link, name, seed)
        self.settings = Settings(spec, self.link, journal)
        self.presence = Presence(spec, self.link, self.settings)
        self.sender = Sender(
            name, self.link, self.roster, self.events, self.settings.control, journal, seed
        )
