"""Adds tasks. All of them are checked before the first is written."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from msgspec import structs

from swarm_controller.actions.draft import Draft
from swarm_controller.store import audit, counting
from swarm_controller.views.tasks import UnknownTask, find
from swarm_wire import task_log
from swarm_wire.agent_control import MAX_BUDGET_USD
from swarm_wire.client.link import Link
from swarm_wire.client.live_board import LiveBoard
from swarm_wire.codec import encodable
from swarm_wire.errors import InvalidInput, SwarmError
from swarm_wire.task import Task
from swarm_wire.task_board import MAX_TASKS, Board
from swarm_wire.task_log import ID, MAX_AFTER, MAX_BODY_CHARS, MAX_TITLE_CHARS, Entry

_IN_ONE_RECORD = 200


@dataclass(frozen=True)
class Addition:
    task: Task
    is_new: bool


def checked_budget(usd: float | None) -> float | None:
    if usd is not None and not (math.isfinite(usd) and 0 <= usd <= MAX_BUDGET_USD):
        raise InvalidInput(f"a budget is from 0 to {MAX_BUDGET_USD} US dollars")
    return None if usd is None else abs(float(usd))


def checked_text(text: str, what: str, most: int) -> str:
    if encodable(text) != text or "\0" in text:
        raise InvalidInput(f"the {what} is not text", "give UTF-8")
    if len(text) > most:
        raise InvalidInput(f"the {what} has {len(text):,} characters", f"give {most:,} at most")
    return text


def named(board: Board, project: str, draft: Draft) -> Draft:
    """For a task whose id was chosen, and must be just that."""
    if draft.id is None:
        return draft
    if not ID.fullmatch(draft.id):
        mend = "use up to 80 letters, digits, '-' and '_', with a letter or a digit first"
        raise InvalidInput(f"{draft.id[:80]!r} cannot be a task's id", mend)
    task = board.tasks.get(draft.id)
    if task and (task.project, task.title) != (project, _one_line(draft.title)):
        raise SwarmError(f"{draft.id} is the id of another task: {task.title}", "choose another")
    return replace(draft, key=task.key if task and task.key else f"id:{draft.id}")


async def add(
    link: Link, live: LiveBoard, project: str, drafts: Sequence[Draft], *, keep_ids: bool = False
) -> list[Addition]:
    """In the order given. Unless it is to `keep_ids`, one that is taken or is only a row's number
    gives way to one of ours."""
    board, drafts = live.board, [_checked(draft) for draft in drafts]
    local = {draft.id.lower(): number for number, draft in enumerate(drafts) if draft.id}
    order = _in_order(board, drafts, local)
    new = [draft for draft in drafts if (project, draft.key) not in board.by_key]
    if new and len(board.tasks) + len(new) > MAX_TASKS:
        raise SwarmError(
            f"a swarm keeps {MAX_TASKS:,} tasks at most", "cancel some, or let them land"
        )
    await _record(link, project, new)
    done: dict[int, Addition] = {}

    async def add_one(number: int) -> None:
        draft = drafts[number]

        def added(board: Board) -> tuple[str, Entry] | None:
            if (project, draft.key) in board.by_key or (keep_ids and draft.id in board.tasks):
                return None
            after = tuple(
                (done[local[one.lower()]].task if one.lower() in local else find(board, one)).id
                for one in draft.after
            )
            own = draft.id if draft.id and (keep_ids or _can_stay(board, draft.id)) else None
            entry = task_log.Added(project, draft.title, draft.body, after, draft.budget_usd)
            return own or board.next_id(project), structs.replace(entry, key=draft.key)

        new_id = await live.decide(added)
        known = None if new_id else live.board.by_key.get((project, draft.key or ""))
        done[number] = Addition(known or live.board.tasks[new_id or draft.id or ""], bool(new_id))

    with counting.count("adding", len(order), of="tasks") as counter:
        for number in order:
            await add_one(number)
            counter.advance()
    return [done[number] for number in range(len(drafts))]


async def _record(link: Link, project: str, drafts: Sequence[Draft]) -> None:
    """By their titles, since most have no id yet."""
    for first in range(0, len(drafts), _IN_ONE_RECORD):
        tasks = [
            {"title": one.title, "budget_usd": one.budget_usd} | ({"id": one.id} if one.id else {})
            for one in drafts[first : first + _IN_ONE_RECORD]
        ]
        await audit.record(link, "task add", about=f"project {project}", after={"tasks": tasks})


def _one_line(title: str) -> str:
    return " ".join(title.split())


def _checked(draft: Draft) -> Draft:
    title = checked_text(_one_line(draft.title), "title", MAX_TITLE_CHARS)
    if not title:
        raise InvalidInput("the title is blank", "say what is to be done")
    if len(draft.after) > MAX_AFTER:
        raise InvalidInput(f"a task can come after {MAX_AFTER} others at most")
    body = checked_text(draft.body.strip(), "body", MAX_BODY_CHARS)
    after = tuple(one.strip() for one in draft.after)
    return replace(
        draft, title=title, body=body, after=after, budget_usd=checked_budget(draft.budget_usd)
    )


def _can_stay(board: Board, task_id: str) -> bool:
    return bool(ID.fullmatch(task_id)) and not task_id.isdigit() and task_id not in board.tasks


def _in_order(board: Board, drafts: Sequence[Draft], local: dict[str, int]) -> list[int]:
    """Each after those that it waits for, and otherwise as they were given."""
    sorter = TopologicalSorter[int]()
    for number, draft in enumerate(drafts):
        for outside in (one for one in draft.after if one.lower() not in local):
            try:
                find(board, outside)
            except UnknownTask as error:
                problem = (
                    f"{draft.title[:80]!r} is to come after {outside[:80]!r}, which is no task"
                )
                raise UnknownTask(problem, error.mend) from None
        sorter.add(number, *(local[one.lower()] for one in draft.after if one.lower() in local))
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " -> ".join(str(drafts[number].id) for number in error.args[1][:20])
        raise InvalidInput(f"these tasks would wait for each other, in a cycle: {cycle}") from None
    order: list[int] = []
    free = sorted(sorter.get_ready())
    while free:
        order.append(heapq.heappop(free))
        sorter.done(order[-1])
        for number in sorter.get_ready():
            heapq.heappush(free, number)
    return order
