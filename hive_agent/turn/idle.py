"""What an agent is between turns: done, once it has reported, or else idle.

With `idle_seconds`, an idle agent gets a letter that long after its last turn. A guest's turn
changes neither, so an outsider can start no work that goes on as the owner's, and can stop none.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from hive_agent.core import prompts
from hive_agent.core.journal import Journal
from hive_agent.core.spec import Spec
from hive_agent.harness.protocol import Outcome
from hive_agent.mail.inbox import Inbox, Letter
from hive_agent.state.shown_state import ShownState
from swarm_wire.agent_mail import Mail, Mode, Origin
from swarm_wire.agent_state import TurnState
from swarm_wire.client.link import Link
from swarm_wire.client.sender import Sender
from swarm_wire.codec import Payload
from swarm_wire.names import OPERATOR

_JOURNAL_NAME = "rest"  # As journals have stored it.
_MAX_REPORT_CHARS = 120


class _Kept(Payload, frozen=True):
    since: datetime
    report: str | None = None


@dataclass
class Idle:
    spec: Spec
    link: Link
    sender: Sender
    journal: Journal
    inbox: Inbox

    def __post_init__(self) -> None:
        kind = self.spec.kind
        self._interval = kind.idle_seconds(self.spec.config)
        self._kept = self.journal.load(_JOURNAL_NAME, _Kept) if kind.reports else None
        self._letter: Letter | None = None

    @property
    def state(self) -> ShownState:
        report = self._kept and self._kept.report
        return ShownState(TurnState.DONE, report) if report else ShownState(TurnState.IDLE)

    @property
    def ends(self) -> datetime | None:
        if self._kept and self._interval and not (self._kept.report or self._letter):
            return self._kept.since + timedelta(seconds=self._interval)
        return None

    def begin(self, outcome: Outcome, origin: Origin) -> None:
        """Call it in the transaction that marks a turn's mail as handled."""
        if origin is Origin.GUEST:
            return
        report = None
        if outcome.success is not None:
            gist = " ".join(outcome.text.split())[:_MAX_REPORT_CHARS]
            report = f"it reported {outcome.verdict}: {gist}".rstrip(": ")
        self._keep(_Kept(self.link.now(), report) if report or self._interval else None)

    def update(self) -> None:
        """Call it before looking at the inbox."""
        now = self.link.now()
        if (ends := self.ends) is None or now < ends:
            return
        mail_id = self.sender.message_id("interval", str(ends.timestamp()))
        mail = Mail(mail_id, "", Mode.QUEUE, 0, Origin.OWNER)
        # If it becomes a dead letter, no other follows until a turn has gone well.
        self._letter = Letter(
            OPERATOR, mail, now, forget=lambda: self._keep(None), notice=prompts.INTERVAL
        )
        self.inbox.put([self._letter])

    def _keep(self, kept: _Kept | None) -> None:
        if self._letter:
            self.inbox.remove(self._letter)
            self._letter = None
        if kept != self._kept:
            self._kept = kept
            self.journal.save(_JOURNAL_NAME, kept)
