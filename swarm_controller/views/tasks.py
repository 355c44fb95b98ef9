"""The tasks as an operator sees them, and which of them need a person."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.errors import SwarmError
from swarm_wire.names import listed, parse_name, suggest
from swarm_wire.task import Task
from swarm_wire.task_board import Board
from swarm_wire.task_log import Trouble
from swarm_wire.task_states import MAX_ROUNDS, OPEN, TaskState

_MOST_WAITED_FOR = 5


class UnknownTask(SwarmError):
    """The swarm has no task of that id, or no project of that name."""


@dataclass(frozen=True)
class TaskStatus:
    id: str
    project: str
    title: str
    state: TaskState
    agent: str | None
    """Who holds it, or else its last worker."""
    usd: float
    """Its rounds, subagents and reviews. Its parts have their own."""
    commit: str | None
    reason: str | None
    """Why it waits, has come back or has stopped."""
    rounds: int
    """How often it was sent back."""
    budget_usd: float | None
    after: list[str]
    parent: str | None
    added_at: datetime
    changed_at: datetime
    work: str | None
    """The commit of its work that has not landed."""
    alert: Alert | None
    """What it needs of a person."""


def find(board: Board, typed: str) -> Task:
    wanted = typed.strip()
    if task := board.tasks.get(wanted):
        return task
    alike = [task for task in board.tasks.values() if task.id.lower() == wanted.lower()]
    if len(alike) != 1:
        raise UnknownTask(f"no task has the id {wanted[:80]!r}", "`task list` shows them")
    return alike[0]


def project_named(board: Board, typed: str) -> str:
    if (name := parse_name(typed, "project")) not in board.projects:
        mend = suggest(name, board.projects) if board.projects else "add one with `add-project`"
        raise UnknownTask(f"no project is named {name!r}", mend)
    return name


def status_of(board: Board, task: Task) -> TaskStatus:
    return TaskStatus(
        task.id, task.project, task.title, task.state,
        task.claim.agent if task.claim else task.worker,
        task.usd, task.commit, _reason(board, task), task.rounds, task.budget_usd,
        [one.id for one in task.after], task.parent.id if task.parent else None,
        task.added_at, task.changed_at, task.work.commit if task.work else None,
        alert_of(board, task),
    )  # fmt: skip


def alert_of(board: Board, task: Task) -> Alert | None:
    """A task that only waits for one that needs a person has none."""
    command, named = "swarm-controller task", f"{task.id} ({task.title[:80]})"
    retry = f"`{command} retry {task.id}`, or `{command} cancel {task.id}`"
    if task.state is TaskState.FAILED:
        text = f"{named} has failed after {MAX_ROUNDS} rounds: {task.reason}"
        return Alert(AlertCode.TASK_FAILED, text, f"read `{command} show {task.id}`; then {retry}")
    if task.state is TaskState.BLOCKED:
        if over := task.over_budget():
            retry = f"`{command} retry {task.id} --budget USD`, more than {over.id} has spent"
        return Alert(AlertCode.TASK_BLOCKED, f"{named} is blocked: {task.reason}", retry)
    if task.state not in OPEN:
        return None
    if trouble := _trouble(board, task):
        code = AlertCode.LANDING_WAITS if trouble.stops == "landing" else AlertCode.PROJECT_TROUBLE
        return Alert(code, f"{task.project}: {trouble.text}", trouble.mend)
    if task.state is TaskState.REVIEW and (task.reviewed or not board.reviewers_of(task)):
        approve = f"{command} approve {task.id} --work {task.work.commit[:10] if task.work else ''}"
        mend = f"read `{command} diff {task.id}`; then `{approve}`, or `reject`"
        return Alert(AlertCode.TASK_APPROVAL, f"{named} {_review(board, task)}", mend)
    if why := _why_it_never_starts(board, task):
        if task.state is not TaskState.WAITING:
            return Alert(AlertCode.PROJECT_TROUBLE, why, "mend `swarm.toml`, and run `apply`")
        return Alert(AlertCode.TASK_BLOCKED, f"{named} is blocked: {why}", retry)
    return None


def going_on(board: Board, tasks: Iterable[Task]) -> list[Task]:
    """Those that may still move with nobody's help, or whose parts may."""
    waiting_for = defaultdict[Task, list[Task]](list)
    for task in board.in_state(TaskState.WAITING):
        for earlier in task.waits_for():
            waiting_for[earlier].append(task)
    halted = [
        task for task in board.tasks.values() if task.state not in OPEN or alert_of(board, task)
    ]
    known = set(halted)
    for task in halted:  # It grows.
        new = [later for later in waiting_for.pop(task, ()) if later not in known]
        halted += new
        known.update(new)
    return [task for task in tasks if not known.issuperset(task.family())]


def _trouble(board: Board, task: Task) -> Trouble | None:
    trouble = board.troubles.get(task.project)
    if task.state is TaskState.LANDING:
        return trouble if trouble and trouble.stops != "nothing" else task.delay
    is_held_up = trouble and trouble.stops == "work" and task.state is TaskState.READY
    return trouble if is_held_up else None


def _review(board: Board, task: Task) -> str:
    if task.reviewed:
        return "waits for your approval"
    return "waits for a reviewer" if board.reviewers_of(task) else "has no reviewer but its worker"


def _why_it_never_starts(board: Board, task: Task) -> str | None:
    if task.state is TaskState.WAITING:
        waits_for = task.waits_for()
        if gone := [one.id for one in waits_for if one.state is TaskState.CANCELLED]:
            return f"it waits for {listed(gone, _MOST_WAITED_FOR)}, which you have cancelled"
        return None if waits_for else "you have cancelled all of its parts"
    if (project := board.projects.get(task.project)) is None:
        return f"{task.project} has open tasks, and is no longer a project"
    is_unwanted = task.state is TaskState.READY and not project.workers
    return f"{task.project} has no workers" if is_unwanted else None


def _reason(board: Board, task: Task) -> str | None:
    if task.state not in OPEN:
        return task.reason or None
    if trouble := _trouble(board, task):
        return trouble.text
    if why := _why_it_never_starts(board, task):
        return why
    if task.state is TaskState.WAITING:
        return f"it waits for {listed((one.id for one in task.waits_for()), _MOST_WAITED_FOR)}"
    if task.state is TaskState.REVIEW and not task.claim:
        return f"it {_review(board, task)}"
    return task.reason or None
