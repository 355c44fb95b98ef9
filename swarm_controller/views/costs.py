"""What the money has bought: the figures of turns, by model, agent, task or project."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum
from typing import TypeAlias

from swarm_controller.store import progress, whole_swarm
from swarm_controller.views import turns
from swarm_controller.views.spend import read_spend
from swarm_wire.agent_turns import PARKS, TurnRecord, TurnResult
from swarm_wire.client.link import Link
from swarm_wire.errors import InvalidInput
from swarm_wire.periods import day_of, midnight, zone_named
from swarm_wire.task_board import Board
from swarm_wire.task_states import OPEN, TaskState

_Key: TypeAlias = tuple[str | None, str | None]
_NOWHERE: _Key = None, None
_SMALLEST_USD = 1e-6


class By(StrEnum):
    MODEL = "model"
    AGENT = "agent"
    TASK = "task"
    PROJECT = "project"


@dataclass(frozen=True, kw_only=True)
class Cost:
    """One row. Of its first six fields, those that it is not grouped by are None."""

    model: str | None = None
    """As it was set. By model, the row with none has what no finished turn accounts for."""
    effort: str | None = None
    agent: str | None = None
    project: str | None = None
    task: str | None = None
    title: str | None = None
    usd: float
    turns: int
    """Those that were done, and those that failed."""
    usd_per_turn: float | None
    failure_rate: float | None
    parks: int
    cache_hit_rate: float | None
    """The share of the prompts' tokens that was read from the cache."""
    landed: int
    usd_per_landed_task: float | None
    """With what was spent on tasks that have ended without landing."""


@dataclass
class _Tally:
    usd: float = 0
    usd_of_turns: float = 0
    usd_of_ended_tasks: float = 0
    turns: int = 0
    failed: int = 0
    parks: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    landed: set[str] = field(default_factory=set)

    def add(self, turn: TurnRecord) -> None:
        self.usd += turn.usd
        self.usd_of_turns += turn.usd * (turn.result != TurnResult.ASIDE)
        self.turns += turn.result in (TurnResult.DONE, TurnResult.FAILED)
        self.failed += turn.result == TurnResult.FAILED
        self.parks += turn.result in PARKS
        self.prompt_tokens += turn.prompt_tokens
        self.cached_tokens += min(turn.cached_tokens, turn.prompt_tokens)

    def as_cost(self, **names: str | None) -> Cost:
        return Cost(
            **names,
            usd=round(self.usd, 9),
            turns=self.turns,
            usd_per_turn=_ratio(self.usd_of_turns, self.turns),
            failure_rate=_ratio(self.failed, self.turns),
            parks=self.parks,
            cache_hit_rate=_ratio(self.cached_tokens, self.prompt_tokens),
            landed=len(self.landed),
            usd_per_landed_task=_ratio(self.usd_of_ended_tasks, len(self.landed)),
        )


def parse_by(typed: str) -> By:
    try:
        return By(typed.strip().lower())
    except ValueError:
        raise InvalidInput(f"cannot group by {typed[:80]!r}", f"use {', '.join(By)}") from None


async def read(
    link: Link, board: Board, by: By, agents: list[str], days: int, *, of_former_agents: bool
) -> list[Cost]:
    """The costliest first. Today is the first of the `days`."""
    unaccounted = defaultdict[str, float](float)
    for one in await read_spend(link, agents, days):
        unaccounted[one.agent] += one.usd
    now, zone = await progress.now(link), zone_named(await whole_swarm.timezone(link))
    began = midnight(day_of(now, zone) - timedelta(days=days - 1), zone)
    sums = _Sums(board, by)
    async with aclosing(
        turns.read(link, None if of_former_agents else agents, now - began)
    ) as found:
        async for agent, turn in found:
            if turn.ended_at >= began:
                sums.add(agent, turn)
                unaccounted[agent] -= turn.usd
    for agent, usd in unaccounted.items():
        if usd > _SMALLEST_USD and by in (By.MODEL, By.AGENT):
            sums.tallies[(agent, None) if by is By.AGENT else _NOWHERE].usd += usd
    return sorted(sums.costs(), key=lambda one: -one.usd)


class _Sums:
    def __init__(self, board: Board, by: By) -> None:
        self._board, self._by = board, by
        self.tallies = defaultdict[_Key, _Tally](_Tally)
        self._last_worker: dict[str, _Key] = {}

    def add(self, agent: str, turn: TurnRecord) -> None:
        task, by = self._board.tasks.get(turn.task or ""), self._by
        key: _Key = {
            By.MODEL: (turn.model, turn.effort),
            By.AGENT: (agent, None),
            By.TASK: (turn.task, None),
            By.PROJECT: (task.project if task else None, None),
        }[by]
        if key == _NOWHERE and by is not By.MODEL:
            return
        (tally := self.tallies[key]).add(turn)
        if task is None or task.state in OPEN:
            return
        # A reviewer lands nothing, so its model is not charged with what others have landed.
        if not turn.is_review or by in (By.TASK, By.PROJECT):
            tally.usd_of_ended_tasks += turn.usd
        if task.state is TaskState.LANDED and not (turn.is_review or turn.is_a_subagents):
            self._last_worker[task.id] = key

    def costs(self) -> Iterator[Cost]:
        for task_id, key in self._last_worker.items():
            self.tallies[key].landed.add(task_id)
        for (name, effort), tally in self.tallies.items():
            names = {self._by.value: name, "effort": effort}
            if self._by is By.TASK and (task := self._board.tasks.get(name or "")):
                names |= {"project": task.project, "title": task.title}
            yield tally.as_cost(**names)


def _ratio(amount: float, count: float) -> float | None:
    return round(amount / count, 9) if count else None
