"""Tasks counted by project, and sorted into the board's columns."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from swarm_controller.views.tasks import TaskStatus, alert_of, status_of
from swarm_wire.alerts import AlertCode
from swarm_wire.task import Task
from swarm_wire.task_board import Board
from swarm_wire.task_states import TaskState

_NEEDS_YOU = "needs_you"
_OF_A_WHOLE_PROJECT = (AlertCode.LANDING_WAITS, AlertCode.PROJECT_TROUBLE)
_COLUMNS = {
    _NEEDS_YOU: (TaskState.BLOCKED, TaskState.FAILED),
    "to_do": (TaskState.READY, TaskState.WAITING),
    "working": (TaskState.CHECKING, TaskState.WORKING),
    "review": (TaskState.LANDING, TaskState.REVIEW),
    "landed": (TaskState.LANDED,),
    "cancelled": (TaskState.CANCELLED,),
}
_COLUMN_OF = {state: name for name, states in _COLUMNS.items() for state in states}


@dataclass
class ProjectTally:
    name: str
    removed: bool
    """It is no longer a project, and has left tasks."""
    tasks: dict[TaskState, int] = field(default_factory=lambda: dict.fromkeys(TaskState, 0))
    need_a_person: int = 0
    usd: float = 0


@dataclass(frozen=True)
class Column:
    name: str
    count: int
    usd: float
    tasks: list[TaskStatus]
    """Only the first few."""


def tallies(board: Board, projects: Iterable[str]) -> list[ProjectTally]:
    found = {name: ProjectTally(name, name not in board.projects) for name in projects}
    for task in board.tasks.values():
        if tally := found.get(task.project):
            tally.tasks[task.state] += 1
            tally.need_a_person += alert_of(board, task) is not None
            tally.usd += task.usd
    for tally in found.values():
        tally.usd = round(tally.usd, 9)
    return list(found.values())


def columns(board: Board, tasks: Iterable[Task], most: int) -> list[Column]:
    """What is open is in the order of the queue, and what has ended has the latest first."""
    ranked: dict[str, list[tuple[tuple[float, int], Task]]] = {name: [] for name in _COLUMNS}
    for task in tasks:
        name, rank = _place_of(board, task)
        ranked[name].append(((rank, task.position), task))
    return [
        Column(
            name,
            len(found),
            round(sum(task.usd for _, task in found), 9),
            [status_of(board, task) for _, task in sorted(found, key=lambda one: one[0])[:most]],
        )
        for name, found in ranked.items()
    ]


def _place_of(board: Board, task: Task) -> tuple[str, float]:
    if alert := alert_of(board, task):
        # One project's trouble can hold up thousands, which must not bury the others.
        return _NEEDS_YOU, alert.code in _OF_A_WHOLE_PROJECT
    name = _COLUMN_OF[task.state]
    if task.state in (TaskState.LANDED, TaskState.CANCELLED):
        return name, -task.changed_at.timestamp()
    return name, _COLUMNS[name].index(task.state)
