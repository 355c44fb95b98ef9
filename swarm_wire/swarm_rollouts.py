"""Rollouts: KV `swarm-rollouts`. Only the controller reads and writes.

All that are under way are in the one key `open`, so that one compare-and-swap keeps an agent to one
rollout. Each that has ended is a revision of the key `ended`.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import TypeAlias

import msgspec
from msgspec.structs import replace

from swarm_wire import jetstream
from swarm_wire.codec import Moment, Payload

__all__ = ["Bounds", "Figures", "GroupFigures", "Rollout", "RolloutState"]

BUCKET = "swarm-rollouts"
STREAM = jetstream.bucket_stream(BUCKET)
OPEN, ENDED = "open", "ended"
KEPT = 64
MAX_OPEN = 32
MAX_TURNS = 500

Values: TypeAlias = dict[str, str | None]
"""Of `model`, `effort` or both. None is unset."""


class RolloutState(StrEnum):
    CANARY = "canary"
    SPREADING = "spreading"
    DONE = "done"
    ROLLED_BACK = "rolled_back"
    ABORTED = "aborted"


class Bounds(msgspec.Struct, frozen=True):
    turns: int = 20
    max_cost_ratio: float = 1.5
    max_failure_rate: float = 0.1
    max_time_ratio: float = 3


class GroupFigures(msgspec.Struct, frozen=True):
    agents: int = 0
    turns: int = 0
    """Those that were done, and those that failed."""
    failed: int = 0
    parks: int = 0
    usd_per_turn: float | None = None
    seconds_per_turn: float | None = None
    tasks: int = 0
    """Those that have landed, failed or been blocked."""
    landed: int = 0
    usd_per_task: float | None = None


class Ratio(msgspec.Struct, frozen=True):
    """Of the new to the old, with its confidence interval."""

    estimate: float
    low: float
    high: float


class Figures(msgspec.Struct, frozen=True):
    """Of the latest step."""

    new: GroupFigures = GroupFigures()
    old: GroupFigures = GroupFigures()
    cost_ratio: Ratio | None = None
    time_ratio: Ratio | None = None


class Rollout(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    state: RolloutState = RolloutState.CANARY
    reason: str = ""
    """What it waits for, or why it has ended."""
    model: str | None
    effort: str | None
    bounds: Bounds
    by: str
    started_at: Moment
    ended_at: Moment | None = None
    agents: tuple[str, ...]
    """All that it holds, or held at its end."""
    canaries: tuple[str, ...]
    changed: tuple[str, ...]
    """Those that it has given the new settings, even if it has since put them back."""
    taken_out: tuple[str, ...] = ()
    figures: Figures = Figures()

    @property
    def values(self) -> Values:
        given = {"model": self.model, "effort": self.effort}
        return {name: value for name, value in given.items() if value}

    @property
    def in_words(self) -> str:
        return " at ".join(filter(None, (self.model, self.effort and f"{self.effort} effort")))


class OpenRollout(Payload, frozen=True):
    rollout: Rollout
    before: dict[str, Values]
    """What each agent had."""
    step_began: Moment
    unwritten: tuple[str, ...] = ()
    """The agents whose keys may not yet be as this says. It is stored before they are written."""
    ending: RolloutState | None = None
    """Its state once none is unwritten."""

    @property
    def puts_back(self) -> bool:
        return self.ending in (RolloutState.ROLLED_BACK, RolloutState.ABORTED)

    def without(self, agents: Iterable[str]) -> "OpenRollout":
        gone, old = self.before.keys() & agents, self.rollout

        def rest(names: Iterable[str]) -> tuple[str, ...]:
            return tuple(name for name in names if name not in gone)

        rollout = replace(
            old,
            agents=rest(old.agents),
            changed=rest(old.changed),
            taken_out=(*old.taken_out, *sorted(gone)),
        )
        before = {name: self.before[name] for name in rest(self.before)}
        return replace(self, rollout=rollout, before=before, unwritten=rest(self.unwritten))


class OpenRollouts(Payload, frozen=True):
    rollouts: dict[str, OpenRollout] = msgspec.field(default_factory=dict)
