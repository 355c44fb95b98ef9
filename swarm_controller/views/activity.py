"""Sums of the last day's events: who has mailed whom."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

from swarm_controller.views.logs import LogEntry
from swarm_wire.agent_events import EventType
from swarm_wire.names import OPERATOR, is_name

KEPT = timedelta(days=1)

_SLOT_SECONDS = 600
_MAX_PAIRS_A_SLOT = 2000
_MAX_PAIRS_SHOWN = 200


@dataclass(frozen=True)
class Traffic:
    sender: str
    to: str
    count: int


class Activity:
    def __init__(self) -> None:
        self._mail: defaultdict[int, Counter[tuple[str, str]]] = defaultdict(Counter)
        self.additions = 0

    def add(self, entry: LogEntry, now: datetime) -> None:
        event = entry.event
        # An agent can write any time into an event, and any sender.
        if event.at.tzinfo is None or event.at < now - KEPT:
            return
        at = int(min(event.at, now).timestamp())
        sender = event.sender if entry.agent == OPERATOR else entry.agent
        if event.event == EventType.ACCEPTED and event.sender == sender and sender:
            pairs, pair = self._mail[at - at % _SLOT_SECONDS], (sender, event.to or "")
            if is_name(pair[1]) and (pair in pairs or len(pairs) < _MAX_PAIRS_A_SLOT):
                pairs[pair] += 1
            self.additions += 1
            self._forget(now)

    def traffic(self, now: datetime, span: timedelta) -> list[Traffic]:
        """The busiest pairs first. It counts in slots of ten minutes."""
        total = Counter[tuple[str, str]]()
        for slot, pairs in self._mail.items():
            if slot + _SLOT_SECONDS > (now - span).timestamp():
                total.update(pairs)
        return [Traffic(*pair, count) for pair, count in total.most_common(_MAX_PAIRS_SHOWN)]

    def _forget(self, now: datetime) -> None:
        oldest = (now - KEPT).timestamp() - _SLOT_SECONDS
        for slot in [slot for slot in self._mail if slot < oldest]:  # Events may come late.
            del self._mail[slot]
