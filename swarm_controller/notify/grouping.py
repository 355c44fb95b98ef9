"""Decides which conditions are news, and when to tell of them. It does no I/O and has no clock.

A condition that is new *waits*. All that wait of one kind are told together, once no more have come
for a moment. Each telling of a kind of alert makes the pause before the next one longer, and a calm
hour starts that afresh. Nothing that waits is dropped: if it ends meanwhile, it is told as ended.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from swarm_controller.notify.conditions import Condition
from swarm_host.config.receivers import Kind
from swarm_wire.names import listed

LINGER_SECONDS = 5
"""A condition that is back within this has not ended."""
RESTART_SECONDS = 120
"""The same after a restart, when an agent must first meet its trouble again."""
QUIET_SECONDS, CROWD_QUIET_SECONDS, GATHER_SECONDS = 3, 10, 60
QUESTION_QUIET_SECONDS, QUESTION_GATHER_SECONDS = 1, 10
FIRST_PAUSE_SECONDS = 10
NEWCOMER_PAUSE_SECONDS = 600
"""The longest pause for an agent that has not been named yet."""
LONGEST_PAUSE_SECONDS = CALM_SECONDS = 3600
MAX_CAUSES = 3
"""With more than these at once, one notification tells of them all."""

_CROWD = 20
_NAMED = 5
_ASKING = (Kind.QUESTION, Kind.PERMISSION)


class News(NamedTuple):
    kind: str
    agents: tuple[str, ...]
    text: str
    mend: str


class Topic(msgspec.Struct):
    """What is remembered of one kind."""

    holding: dict[str, Condition] = {}
    waiting: dict[str, Condition] = {}
    first_came: float = 0
    last_came: float = 0
    told_at: float = 0
    tellings: int = 0
    named: set[str] = set()


class Grouping:
    def __init__(self, topics: dict[str, Topic]) -> None:
        """It changes `topics` in place. They are all that must outlast a restart."""
        self._topics = topics
        self._stored = [(kind, key) for kind in topics for key in topics[kind].holding]
        self._has_seen_all = False
        self._ends: dict[tuple[str, str], float] = {}
        self._present: dict[tuple[str, str], Condition] = {}

    def observe(
        self, conditions: Iterable[Condition], now: float, *, is_whole: bool = True
    ) -> bool:
        """Returns whether there is anything new to store.

        If `conditions` is the whole of what holds now, any other has ended.
        """
        self._present = {(one.kind, one.key): one for one in conditions}
        changed = False
        for (kind, key), condition in self._present.items():
            topic = self._topics.get(kind) or self._topics.setdefault(kind, Topic())
            before = topic.holding.get(key)
            if before is None and condition.doubtful:
                continue
            if before is None or condition.count > before.count:
                self._wait(topic, condition, now)
            changed |= before is None or condition.count != before.count
            topic.holding[key] = condition
            if key in topic.waiting:
                topic.waiting[key] = condition
            self._ends[kind, key] = max(self._ends.get((kind, key), 0), now + LINGER_SECONDS)
        if not is_whole:
            return changed
        if not self._has_seen_all:  # The broker may have been away for long.
            self._ends |= dict.fromkeys(self._stored, now + RESTART_SECONDS)
            self._has_seen_all = True
        for kind, key in self._ends.keys() - self._present.keys():
            holding = self._topics[kind].holding
            if holding[key].count or now >= self._ends[kind, key]:  # A count never flickers.
                del holding[key], self._ends[kind, key]
                changed = True
        return changed

    def release(self, now: float, swarm_size: int) -> list[News]:
        """What is to be told now. In a large swarm, one cause takes longer to reach each agent."""
        quiet = QUIET_SECONDS if swarm_size < _CROWD else CROWD_QUIET_SECONDS
        news: list[News] = []
        for kind, topic in self._topics.items():
            # A clock that was set back must not silence it for that long.
            topic.first_came, topic.last_came = (
                min(topic.first_came, now),
                min(topic.last_came, now),
            )
            topic.told_at = min(topic.told_at, now)
            if topic.waiting and now >= _due(kind, topic, quiet):
                news += self._worded(kind, topic.waiting.values())
                topic.named |= {one.agent for one in topic.waiting.values()}
                topic.waiting, topic.told_at, topic.tellings = {}, now, topic.tellings + 1
        return news

    def standing(self) -> list[News]:
        """What was told and still holds, for a receiver that is new."""
        news: list[News] = []
        for kind, topic in self._topics.items():
            told = (one for key, one in topic.holding.items() if key not in topic.waiting)
            news += self._worded(kind, (one for one in told if (kind, one.key) in self._present))
        return news

    def _wait(self, topic: Topic, condition: Condition, now: float) -> None:
        if not topic.waiting:
            topic.first_came = now
            if now - topic.last_came > CALM_SECONDS:
                topic.tellings, topic.named = 0, set()
        topic.last_came = now
        if not condition.question_id:
            # Or an alert whose text keeps changing would pile up throughout a pause.
            for key in topic.waiting.keys() - topic.holding.keys():
                if topic.waiting[key].agent == condition.agent:
                    del topic.waiting[key]
        topic.waiting[condition.key] = condition

    def _worded(self, kind: str, conditions: Iterable[Condition]) -> Iterator[News]:
        by_cause: dict[str, list[Condition]] = {}
        for one in sorted(conditions, key=lambda one: one.agent):
            by_cause.setdefault(one.cause, []).append(one)
        groups = sorted(by_cause.values(), key=len, reverse=True)
        each = [self._of_one_cause(group) for group in groups]
        if kind in _ASKING or len(each) <= MAX_CAUSES:
            yield from each
            return
        agents = tuple(sorted({agent for one in each for agent in one.agents}))
        rest = f"and {len(each) - MAX_CAUSES} more; `swarm-controller doctor` lists them all"
        shown = each[:MAX_CAUSES]
        mend = "\n".join(dict.fromkeys(one.mend for one in shown))
        yield News(kind, agents, "\n".join([*(one.text for one in shown), rest]), mend)

    def _of_one_cause(self, group: list[Condition]) -> News:
        first, agents = group[0], tuple(dict.fromkeys(one.agent for one in group if one.agent))
        who, mend = listed(agents, _NAMED), first.mend
        if any(one.text != first.text for one in group):
            who += f", such as {first.agent}"
        if any(one.mend != mend for one in group):
            where = "questions" if first.question_id else "status"
            mend = f"for {first.agent}, {mend}; `swarm-controller {where}` shows the others"
        text = f"{who}: {first.text}" if agents else first.text
        if not any(one.key in self._topics[one.kind].holding for one in group):
            text += " (this has since ended)"
        return News(first.kind, agents, text, mend)


def _due(kind: str, topic: Topic, quiet: float) -> float:
    if kind in _ASKING:  # No pause, since a question has a deadline.
        quiet_at = topic.last_came + QUESTION_QUIET_SECONDS
        return min(quiet_at, topic.first_came + QUESTION_GATHER_SECONDS)
    gathered = min(topic.last_came + quiet, topic.first_came + GATHER_SECONDS)
    if not topic.tellings:
        return gathered
    any_new = any(one.agent not in topic.named for one in topic.waiting.values())
    longest = NEWCOMER_PAUSE_SECONDS if any_new else LONGEST_PAUSE_SECONDS
    pause = min(FIRST_PAUSE_SECONDS * 3.0 ** min(topic.tellings - 1, 16), longest)
    return max(gathered, topic.told_at + pause)
