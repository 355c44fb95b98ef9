"""Mail that met `max_hops`. It is kept, so that `resume` can send it on as a new chain."""

import logging
from dataclasses import dataclass

from msgspec.structs import replace

from hive_agent.core.journal import Journal, QueuedMail
from hive_agent.state.incidents import Incidents
from hive_agent.state.settings import LiveSettings
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import Mail
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.event_log import EventLog
from swarm_wire.codec import Payload
from swarm_wire.names import listed

_log = logging.getLogger(__name__)

MAX_KEPT = 32

_JOURNAL_NAME = "stopped-chains"
_TOPIC = "hop limit"
_TREE_TOPIC = "hop limit among subagents"


class _Kept(Payload, frozen=True):
    resumes: int
    dismissals: int
    """As the control key counted them when the first of the mail was refused."""
    mail: tuple[QueuedMail, ...]


@dataclass
class StoppedChains:
    agent: str
    journal: Journal
    settings: LiveSettings
    incidents: Incidents
    events: EventLog

    def __post_init__(self) -> None:
        self._kept = self.journal.load(_JOURNAL_NAME, _Kept)

    def keep(self, to: str, mail: Mail, turn: str | None) -> None:
        control = self.settings.control
        kept = self._kept or _Kept(control.resumes, control.dismissals, ())
        if len(kept.mail) >= MAX_KEPT:
            self._log_dropped(to, mail, "too_many_stopped")
        elif not any((one.to, one.mail.body) == (to, mail.body) for one in kept.mail):
            self._save(replace(kept, mail=(*kept.mail, QueuedMail(to[:63], turn or "", mail))))

    def report_among_subagents(self, to: str) -> None:
        """Nothing is kept, since each subagent's result still reaches its parent."""
        mend = f"see its `logs`, then run `swarm-controller dismiss {self.agent}`"
        self.incidents.report(_TREE_TOPIC, Alert(AlertCode.HOP_LIMIT, self._text(to), mend))

    def obey_the_operator(self) -> bool:
        """Returns whether there is now mail to send."""
        control, kept = self.settings.control, self._kept
        if kept is None:
            return False
        if control.dismissals != kept.dismissals:
            self.drop()
        elif control.resumes != kept.resumes:
            with self.journal.transaction():
                anew = [QueuedMail(one.to, one.turn, replace(one.mail, hop=1)) for one in kept.mail]
                self.journal.keep_replies(anew)
                self._save(None)
            return True
        return False

    def drop(self) -> None:
        if self._kept:
            for one in self._kept.mail:
                self._log_dropped(one.to, one.mail, "by_operator")
            self._save(None)
        self.incidents.end(_TREE_TOPIC)

    def _save(self, kept: _Kept | None) -> None:
        self._kept = kept
        with self.journal.transaction():
            self.journal.save(_JOURNAL_NAME, kept)
            if kept is None:
                self.incidents.end(_TOPIC)
                return
            text = self._text(listed({one.to for one in kept.mail}))
            mend = f"`swarm-controller resume {self.agent}` sends that mail on, as a new chain"
            _log.warning("%s: %s", self.agent, text)
            self.incidents.report(_TOPIC, Alert(AlertCode.HOP_LIMIT, text, mend))

    def _text(self, to: str) -> str:
        limit = self.settings.control.max_hops
        return f"a chain of mail met max_hops ({limit}) on its way to {to[:300]}"

    def _log_dropped(self, to: str, mail: Mail, why: str) -> None:
        self.events.add_mail(EventType.DROPPED, self.agent, to, mail, code=why)
