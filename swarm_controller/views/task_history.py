"""All that has happened to one task."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from swarm_controller.store import jetstream
from swarm_controller.views.tasks import TaskStatus, status_of
from swarm_wire import task_log as log
from swarm_wire.client.link import Link
from swarm_wire.client.live_board import LiveBoard
from swarm_wire.money import dollars
from swarm_wire.names import OPERATOR
from swarm_wire.task import Task
from swarm_wire.task_log import Entry

REJECTED = "the operator rejected it"
_LANDER = "the lander"


@dataclass(frozen=True)
class TaskEvent:
    at: datetime
    by: str
    """An agent, `operator` or `the lander`."""
    what: str
    """Such as `claimed`, `committed`, `passed`, `returned` or `landed`."""
    text: str
    """One line."""
    detail: str
    """A check's output, a worker's account, or a reviewer's notes."""


@dataclass(frozen=True)
class TaskDetail:
    status: TaskStatus
    body: str
    added_by: str
    parts: list[str]
    usd_with_parts: float
    usd_by_agent: dict[str, float]
    history: list[TaskEvent]

    def to_json(self) -> dict[str, Any]:
        """The status's fields, with the others beside them."""
        flat: dict[str, Any] = msgspec.to_builtins(self)
        return {**flat.pop("status"), **flat}


async def read(link: Link, live: LiveBoard, task: Task) -> TaskDetail:
    history: list[TaskEvent] = []
    async for stored in jetstream.walk(link, log.STREAM, log.subject("*", task.id)):
        if stored.seq <= live.position and stored.seq not in live.ignored:
            entry, by = log.decode_entry(stored.data), stored.subject.split(".")[1]
            by = _LANDER if by == OPERATOR and _is_the_landers(entry) else by
            if told := _told(entry):
                history.append(TaskEvent(stored.when, by, type(entry).__name__.lower(), *told))
    costs: dict[str, float] = {}
    for claim, usd in task.costs.items():
        costs[claim.agent] = round(costs.get(claim.agent, 0) + usd, 9)
    status, parts = status_of(live.board, task), [part.id for part in task.parts]
    return TaskDetail(status, task.body, task.added_by, parts, task.usd_with_parts, costs, history)


def _is_the_landers(entry: Entry) -> bool:
    """It has the operator's key."""
    if isinstance(entry, log.Returned):
        return not entry.reason.startswith(REJECTED)
    return isinstance(entry, log.Blocked | log.Delayed | log.Landed)


def _told(entry: Entry) -> tuple[str, str] | None:
    """None for what is only bookkeeping."""
    match entry:
        case log.Added() | log.Claimed() | log.Cancelled():
            return "", ""
        case log.Released(reason):
            return reason, ""
        case log.Committed(work, summary):
            return work.commit[:10], summary
        case log.Split(detail) | log.Approved(detail) | log.Retried(detail):
            return "", detail
        case log.Passed(output, excused):
            return "the check has failed, but so it does without this work" * excused, output
        case log.Returned(reason, detail) | log.Blocked(reason, detail):
            return reason, detail
        case log.Delayed(log.Trouble(text), detail):
            return text, detail
        case log.Landed(commit, output):
            return commit[:10], output
        case log.Budgeted(usd):
            return "no budget" if usd is None else dollars(usd), ""
    return None
