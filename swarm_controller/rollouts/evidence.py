"""What two groups of agents have done in one step of a rollout. It does no I/O."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from statistics import fmean
from typing import NamedTuple, TypeAlias

from swarm_wire.agent_turns import PARKS, TurnRecord, TurnResult
from swarm_wire.swarm_rollouts import GroupFigures, OpenRollout, Values
from swarm_wire.task_board import Board
from swarm_wire.task_states import TaskState

Turns: TypeAlias = Mapping[str, Sequence[TurnRecord]]
"""By agent, oldest first."""

_ENDED = (TaskState.LANDED, TaskState.FAILED, TaskState.BLOCKED)


class EndedTask(NamedTuple):
    agent: str
    has_landed: bool
    usd: float


@dataclass(frozen=True)
class Group:
    turns: Turns
    tasks: list[EndedTask] = field(default_factory=list)

    def with_result(self, *results: TurnResult) -> list[TurnRecord]:
        return [one for some in self.turns.values() for one in some if one.result in results]

    def failures(self) -> tuple[int, int]:
        """With the count of turns. Mail that fails again and again counts once."""
        ended = self.with_result(TurnResult.DONE, TurnResult.FAILED)
        firsts = [one for one in ended if not one.is_retry]
        return sum(one.result == TurnResult.FAILED for one in firsts), len(firsts)

    def figures(self) -> GroupFigures:
        done, failed = self.with_result(TurnResult.DONE), self.with_result(TurnResult.FAILED)
        return GroupFigures(
            agents=len(self.turns),
            turns=len(done) + len(failed),
            failed=len(failed),
            parks=len(self.with_result(*PARKS)),
            usd_per_turn=_mean([usd for some in self.turns.values() for usd in costs(some)]),
            seconds_per_turn=_mean([one.seconds for one in done]),
            tasks=len(self.tasks),
            landed=sum(one.has_landed for one in self.tasks),
            usd_per_task=_mean([one.usd for one in self.tasks]),
        )


@dataclass(frozen=True)
class Evidence:
    new: Group
    old: Group
    earlier: Turns
    """From before the rollout, on the old settings."""
    now: datetime


def costs(turns: Sequence[TurnRecord]) -> list[float]:
    """One for each turn that was done or has failed. What the others cost is added to the next."""
    found, carried = list[float](), 0.0
    for turn in turns:
        carried += turn.usd
        if turn.result in (TurnResult.DONE, TurnResult.FAILED):
            found.append(carried)
            carried = 0
    return [*found[:-1], found[-1] + carried] if found else []


def times(turns: Sequence[TurnRecord]) -> list[float]:
    """Of those that were done. A second is added, lest a harness's restart decide on quick ones."""
    return [one.seconds + 1 for one in turns if one.result == TurnResult.DONE]


def gather(held: OpenRollout, turns: Turns, board: Board | None, now: datetime) -> Evidence:
    rollout, changed = held.rollout, set(held.rollout.changed)

    def in_this_step(agent: str) -> list[TurnRecord]:
        wanted = rollout.values if agent in changed else {}
        return [
            one
            for one in turns.get(agent, ())
            if one.began_at >= held.step_began and _ran_on(one, wanted)
        ]

    new = {agent: in_this_step(agent) for agent in rollout.agents if agent in changed}
    old = {agent: in_this_step(agent) for agent in rollout.agents if agent not in changed}
    earlier = {
        agent: usual_turns(
            [one for one in turns.get(agent, ()) if one.ended_at < rollout.started_at],
            held.before.get(agent, {}),
            rollout.values,
        )
        for agent in rollout.agents
    }
    return Evidence(Group(new, _tasks(new, board)), Group(old, _tasks(old, board)), earlier, now)


def usual_turns(turns: Sequence[TurnRecord], old: Values, new: Values) -> list[TurnRecord]:
    """Those on the agent's old settings. On others, as in an earlier rollout, a dear model would
    pass for a dear agent. Where the swarm had set nothing, the commonest are taken for them."""
    chosen: Values = {name: value for name, value in old.items() if value is not None}
    by_settings = defaultdict[object, list[TurnRecord]](list)
    for one in turns:
        if _ran_on(one, chosen) and not _ran_on(one, new):
            by_settings[one.model, one.effort].append(one)
    return max(by_settings.values(), key=len, default=[])


def _ran_on(turn: TurnRecord, values: Values) -> bool:
    return all(getattr(turn, name) == value for name, value in values.items())


def task_ids(turns: Turns) -> set[str]:
    return {one.task for some in turns.values() for one in some if one.task and not one.is_review}


def _tasks(turns: Turns, board: Board | None) -> list[EndedTask]:
    """Those that have ended, and that only this group has worked on."""
    known = board.tasks if board else {}
    tasks = [known[one] for one in sorted(task_ids(turns) & known.keys())]
    return [
        EndedTask(task.worker, task.state is TaskState.LANDED, task.usd)
        for task in tasks
        if task.worker and task.state in _ENDED and task.workers.keys() <= turns.keys()
    ]


def _mean(values: list[float]) -> float | None:
    return round(fmean(values), 6) if values else None
