"""Turns the schedules that are due into mail.

A schedule has at most one letter, which stands for every firing since its mark. The mark moves when
the letter is handled. So downtime, a pause and a long turn all end in one firing, and a firing that
was cut short comes again as the same letter, on any hive.
"""

from dataclasses import dataclass
from datetime import datetime

from hive_agent.core import prompts
from hive_agent.mail.inbox import Inbox, Letter
from hive_agent.state.alerts import Alerts
from hive_agent.state.header import HeaderPublisher
from hive_agent.state.incidents import Incidents
from hive_agent.state.progress import ProgressKeeper
from hive_agent.state.settings import LiveSettings
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import Mail, Mode, Origin
from swarm_wire.agent_schedules import MAX_COUNTED, Schedule
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.link import Link
from swarm_wire.client.mailbox import Mailbox
from swarm_wire.client.sender import Sender
from swarm_wire.codec import encode
from swarm_wire.errors import InvalidInput
from swarm_wire.names import OPERATOR, listed

_LOST = "schedules lost"


@dataclass(frozen=True)
class _Firing:
    letter: Letter
    schedule: Schedule
    mark: datetime
    count: int


@dataclass
class Firings:
    link: Link
    mailbox: Mailbox
    sender: Sender
    events: EventLog
    settings: LiveSettings
    progress: ProgressKeeper
    alerts: Alerts
    incidents: Incidents
    header: HeaderPublisher
    inbox: Inbox

    def __post_init__(self) -> None:
        self._unhandled: dict[str, _Firing] = {}
        self.next: datetime | None = None

    def update(self) -> None:
        """Call it before looking at the inbox."""
        now = self.link.now()
        self._report_any_loss()
        schedules = self.settings.schedules
        if self.mailbox.settled:  # Only then is the time the broker's.
            self.progress.rewind_marks(now)
        for name, firing in list(self._unhandled.items()):
            outdated = schedules.get(name) != firing.schedule
            if not firing.letter.taken and (outdated or self._mark(name) != firing.mark):
                self.inbox.remove(self._unhandled.pop(name).letter)
        coming, problems = [], []
        for name, schedule in schedules.items():
            try:
                if self.progress.caught_up and self.mailbox.settled:
                    self._fire(name, schedule, now)
                coming.append(schedule.next_after(now))
            except InvalidInput as error:
                text, mend = (
                    f"the schedule {name} cannot fire: {error}",
                    "remove it, and add it anew",
                )
                problems.append(Alert(AlertCode.SCHEDULE_BROKEN, text, mend))
        self.next = min(filter(None, coming), default=None)
        self.alerts.set("schedules", *problems)
        self.header.show(schedules=len(schedules) or None, next_firing=self.next)

    def _report_any_loss(self) -> None:
        """A schedule that the broker has lost could be neither listed nor removed, so it ends."""
        key = self.settings.schedules_key
        if key.lost:
            lost = key.value.schedules
            for name, schedule in lost.items():
                text = f"{name}: {encode(schedule).decode()}"
                self.events.add(EventType.WARNING, code="schedule_lost", text=text)
            if lost:
                text = f"the broker has lost these schedules, which no longer fire: {listed(lost)}"
                mend = "`restore` a backup, or add them again; `logs` shows each"
                self.incidents.report(_LOST, Alert(AlertCode.SCHEDULES_LOST, text, mend))
            self.settings.forget_schedules()
        elif key.value.schedules:
            self.incidents.end(_LOST)

    def _mark(self, name: str) -> datetime:
        created = self.settings.schedules[name].created
        return max(self.progress.value.marks.get(name, created), created)

    def _fire(self, name: str, schedule: Schedule, now: datetime) -> None:
        mark, earlier = self._mark(name), self._unhandled.get(name)
        if earlier and earlier.letter.taken:
            return
        if not (count := schedule.count(earlier.letter.at if earlier else mark, now)):
            return
        count += earlier.count if earlier else 0

        def forget() -> None:
            del self._unhandled[name]
            self.progress.mark(name, now, self.settings.schedules)

        mail_id = self.sender.message_id("schedule", name, str(mark.timestamp()))
        mail = Mail(mail_id, schedule.text, Mode.QUEUE, 0, Origin.OWNER)
        uncounted = schedule.cron is not None and count >= MAX_COUNTED
        notice = prompts.firing(name, now, skipped=count - 1, or_more=uncounted)
        letter = Letter(OPERATOR, mail, now, forget=forget, notice=notice)
        self._unhandled[name] = _Firing(letter, schedule, mark, count)
        self.inbox.put([letter])
