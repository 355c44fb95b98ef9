"""Sums of the last day's events: who has mailed whom, and what was spent in each hour."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from swarm_controller.views.logs import LogEntry
from swarm_wire.agent_events import EventType
from swarm_wire.names import OPERATOR, is_name

KEPT = timedelta(days=1)

_SLOT_SECONDS = 600
_HOUR_SECONDS = 3600
_MAX_PAIRS_A_SLOT = 2000
_MAX_PAIRS_SHOWN = 200
_MAX_SPENDERS_SHOWN = 5


@dataclass(frozen=True)
class Traffic:
    sender: str
    to: str
    count: int


@dataclass(frozen=True)
class HourlySpend:
    hour: datetime
    agent: str | None
    """None for all but the five that have spent most."""
    usd: float


class Activity:
    def __init__(self) -> None:
        self._mail: defaultdict[int, Counter[tuple[str, str]]] = defaultdict(Counter)
        self._spend: defaultdict[int, defaultdict[str, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        self.additions = 0

    def add(self, entry: LogEntry, now: datetime) -> None:
        event = entry.event
        # An agent can write any time into an event, and any sender.
        if event.at.tzinfo is None or event.at < now - KEPT:
            return
        at = int(min(event.at, now).timestamp())
        sender = event.sender if entry.agent == OPERATOR else entry.agent
        if event.usd and 0 < event.usd < 1e9:
            self._spend[at - at % _HOUR_SECONDS][entry.agent] += event.usd
        elif event.event == EventType.ACCEPTED and event.sender == sender and sender:
            pairs, pair = self._mail[at - at % _SLOT_SECONDS], (sender, event.to or "")
            if is_name(pair[1]) and (pair in pairs or len(pairs) < _MAX_PAIRS_A_SLOT):
                pairs[pair] += 1
        else:
            return
        self.additions += 1
        self._forget(now)

    def traffic(self, now: datetime, span: timedelta) -> list[Traffic]:
        """The busiest pairs first. It counts in slots of ten minutes."""
        total = Counter[tuple[str, str]]()
        for slot, pairs in self._mail.items():
            if slot + _SLOT_SECONDS > (now - span).timestamp():
                total.update(pairs)
        return [Traffic(*pair, count) for pair, count in total.most_common(_MAX_PAIRS_SHOWN)]

    def spend(self, now: datetime) -> list[HourlySpend]:
        """A turn's whole cost falls in the hour in which it ended."""
        self._forget(now)
        totals = defaultdict[str, float](float)
        for agents in self._spend.values():
            for agent, usd in agents.items():
                totals[agent] += usd
        named = sorted(totals, key=totals.__getitem__)[-_MAX_SPENDERS_SHOWN:]
        sums = defaultdict[tuple[int, str | None], float](float)
        for hour, agents in sorted(self._spend.items()):
            for agent, usd in agents.items():
                sums[hour, agent if agent in named else None] += usd
        return [
            HourlySpend(datetime.fromtimestamp(hour, UTC), agent, round(usd, 9))
            for (hour, agent), usd in sums.items()
        ]

    def _forget(self, now: datetime) -> None:
        oldest = (now - KEPT).timestamp() - _HOUR_SECONDS
        for table in (self._mail, self._spend):
            for slot in [slot for slot in table if slot < oldest]:  # Events may come late.
                del table[slot]
