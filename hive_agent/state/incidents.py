"""Alerts about what has happened and is over. Each stays, across restarts, until `dismiss`."""

from hive_agent.core.journal import Journal
from hive_agent.core.wakeup import Wakeup
from hive_agent.state.settings import LiveSettings
from swarm_wire.alerts import MAX_ALERTS, Alert
from swarm_wire.codec import Payload

_JOURNAL_NAME = "incidents"


class _Kept(Payload, frozen=True):
    dismissals: int
    """How many there had been before these."""
    by_topic: dict[str, Alert]


class Incidents:
    def __init__(self, journal: Journal, settings: LiveSettings) -> None:
        self._journal = journal
        self._settings = settings
        self.changed = Wakeup()
        self._kept = journal.load(_JOURNAL_NAME, _Kept) or _Kept(0, {})

    @property
    def current(self) -> list[Alert]:
        return list(self._open.values())

    def report(self, topic: str, alert: Alert) -> None:
        """It takes the place of the topic's last."""
        others = [pair for pair in self._open.items() if pair[0] != topic]
        self._keep(dict([*others, (topic, alert)][-MAX_ALERTS:]))

    def end(self, *topics: str) -> None:
        if self._open.keys() & topics:
            self._keep({topic: one for topic, one in self._open.items() if topic not in topics})

    def end_all(self) -> None:
        self.end(*self._open)

    @property
    def _open(self) -> dict[str, Alert]:
        dismissed = self._kept.dismissals != self._settings.control.dismissals
        return {} if dismissed else self._kept.by_topic

    def _keep(self, by_topic: dict[str, Alert]) -> None:
        self._kept = _Kept(self._settings.control.dismissals, by_topic)
        self._journal.save(_JOURNAL_NAME, self._kept)
        self.changed.notify()
