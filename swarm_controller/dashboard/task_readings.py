"""The routes that only read tasks."""

from collections import defaultdict, deque
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from swarm_controller.dashboard import without_texts
from swarm_controller.dashboard.board import Column, ProjectTally, columns, tallies
from swarm_controller.dashboard.callers import Caller
from swarm_controller.dashboard.responses import TaskInFull, json, returning
from swarm_controller.dashboard.task_access import Access, OneTask
from swarm_controller.dashboard.wiring import Swarm, Who
from swarm_controller.views.task_work import MAX_DIFF_BYTES, Diff
from swarm_controller.views.tasks import TaskStatus, status_of
from swarm_wire.agent_events import Event

router = APIRouter(prefix="/api")

SLOW_READINGS_AT_ONCE = 4
"""Of diffs, which each run git, and of transcripts. Others wait their turn."""
MAX_TRANSCRIPT_CHARS = 2 * 2**20


@dataclass
class TaskTranscript:
    agent: str
    events: list[Event]
    """Its latest, oldest first."""
    left_out: int
    """How many came before those."""


@dataclass
class _Latest:
    events: deque[Event] = field(default_factory=deque)
    chars: int = 0
    left_out: int = 0

    def add(self, event: Event, most: int) -> None:
        self.events.append(event)
        self.chars += len(event.text or "")
        while len(self.events) > (most if self.chars <= MAX_TRANSCRIPT_CHARS else 1):
            self.chars -= len(self.events.popleft().text or "")
            self.left_out += 1


@router.get("/projects", responses=returning(ProjectTally, many=True))
async def projects(access: Access) -> Response:
    """How many tasks each has in each state, and what they have cost."""
    return json(tallies(access.board, access.projects()))


@router.get("/board", responses=returning(Column, many=True))
async def board(
    who: Who,
    access: Access,
    project: str | None = None,
    find: Annotated[str, Query(max_length=200, description="A part of an id or a title")] = "",
    most: Annotated[int, Query(ge=1, le=500)] = 20,
) -> Response:
    """Each column's count and cost, and its first `most` tasks."""
    tasks = access.tasks(project)
    if part := find.strip().casefold():
        tasks = [
            task
            for task in tasks
            if part in task.id.casefold() or (who.sees_texts and part in task.title.casefold())
        ]
    found = columns(access.board, tasks, most)
    return json([replace(one, tasks=[_for(who, task) for task in one.tasks]) for one in found])


@router.get("/tasks", responses=returning(TaskStatus, many=True))
async def list_tasks(who: Who, access: Access, project: str | None = None) -> Response:
    """Oldest first."""
    return json([_for(who, status_of(access.board, task)) for task in access.tasks(project)])


@router.get("/tasks/{task}", responses=returning(TaskInFull))
async def show_task(swarm: Swarm, who: Who, task_id: OneTask) -> Response:
    """With its body, its cost by agent, and its history."""
    detail = await swarm.tasks.show(task_id)
    return json((detail if who.sees_texts else without_texts.task_detail(detail)).to_json())


@router.get("/tasks/{task}/diff", responses=returning(Diff))
async def task_diff(
    request: Request,
    swarm: Swarm,
    task_id: OneTask,
    max_bytes: Annotated[int, Query(ge=1, le=MAX_DIFF_BYTES)] = 2**20,
) -> Response:
    """Of what has landed, or else of its latest work."""
    async with request.app.state.slow_readings:
        return json(await swarm.tasks.diff(task_id, max_bytes=max_bytes))


@router.get("/tasks/{task}/transcript", responses=returning(TaskTranscript, many=True))
async def task_transcript(
    request: Request,
    swarm: Swarm,
    access: Access,
    task_id: OneTask,
    most: Annotated[int, Query(ge=1, le=3000)] = 500,
) -> Response:
    """Of each agent that has held it, the latest `most` events, or 2 MiB."""
    found = defaultdict[str, _Latest](_Latest)
    async with request.app.state.slow_readings, aclosing(swarm.tasks.transcript(task_id)) as told:
        async for agent, event in told:
            if access.agents is None or agent in access.agents:  # It may have left the project.
                found[agent].add(event, most)
    return json([TaskTranscript(name, [*one.events], one.left_out) for name, one in found.items()])


def _for(who: Caller, status: TaskStatus) -> TaskStatus:
    return status if who.sees_texts else without_texts.task(status)
