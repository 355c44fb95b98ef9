"""The routes that add tasks, decide on them, and wait for them."""

from typing import Annotated, Literal

import anyio
from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import Field

from swarm_controller.actions.backlog import parse_backlog
from swarm_controller.dashboard.bodies import Body, Words
from swarm_controller.dashboard.responses import json, returning
from swarm_controller.dashboard.task_access import Access, OneTask
from swarm_controller.dashboard.waits import MAX_WAIT_SECONDS, while_wanted
from swarm_controller.dashboard.wiring import Swarm, Who
from swarm_controller.tasks import Imported
from swarm_controller.views.tasks import TaskStatus
from swarm_wire.task_log import MAX_AFTER

router = APIRouter(prefix="/api/tasks")

_MOST_WAITED_FOR = 1000
_Work = Annotated[
    str, Field(pattern="^[0-9a-f]{7,40}$", description="The `commit` of the diff that you read.")
]


class AddTask(Body):
    project: str
    title: str
    body: str = ""
    after: Words = Field(default_factory=list, max_length=MAX_AFTER)
    budget_usd: float | None = None
    id: Annotated[str | None, Field(description="A repeat adds nothing.")] = None


class ImportTasks(Body):
    project: str
    text: Annotated[str, Field(description="A Markdown list, CSV, or `gh issue list --json`")]
    format: Literal["md", "csv", "tsv", "json"] | None = None
    budget_usd: Annotated[float | None, Field(description="For each that has none.")] = None


class WaitForTasks(Body):
    ids: Annotated[Words, Field(max_length=_MOST_WAITED_FOR, min_length=1)] | None = None
    timeout: Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS)] = MAX_WAIT_SECONDS


class Approve(Body):
    work: _Work


class Reject(Body):
    reason: str = ""
    work: _Work | None = None


class Retry(Body):
    note: str = ""
    budget_usd: float | None = None


@router.post("", responses=returning(TaskStatus))
async def add_task(swarm: Swarm, access: Access, body: AddTask) -> Response:
    project = access.project(body.project)
    access.may_wait_for(body.after)
    namesake = access.board.tasks.get((body.id or "").strip())
    if namesake and not access.reaches(namesake.project):  # The library would quote its title.
        raise HTTPException(409, f"{namesake.id} is the id of another task; choose another")
    added = await swarm.tasks.add(
        project, body.title, body=body.body, after=body.after, budget_usd=body.budget_usd,
        id=body.id,
    )  # fmt: skip
    return json(added)


@router.post("/import", responses=returning(Imported))
async def import_tasks(swarm: Swarm, access: Access, body: ImportTasks) -> Response:
    """To import a list again adds only what is new."""
    project, suffix = access.project(body.project), f".{body.format}" if body.format else ""
    backlog = await anyio.to_thread.run_sync(parse_backlog, body.text, suffix)
    own = {draft.id.lower() for draft in backlog.drafts if draft.id}
    earlier = {one.strip() for draft in backlog.drafts for one in draft.after}
    access.may_wait_for(one for one in earlier if one.lower() not in own)
    return json(await swarm.tasks.import_backlog(project, backlog, budget_usd=body.budget_usd))


@router.post("/wait", responses=returning(TaskStatus, many=True))
async def wait_for_tasks(
    request: Request, swarm: Swarm, who: Who, access: Access, body: WaitForTasks
) -> Response:
    """Until each has ended or needs a person, or the time is up. With no `ids`, all tasks."""
    if body.ids is None and access.agents is not None:
        raise HTTPException(403, "this token cannot reach all tasks; give their ids")
    ids = [access.task(one).id for one in body.ids or ()]
    tasks = await while_wanted(request, who, lambda: swarm.tasks.wait(*ids, timeout=body.timeout))
    return json(tasks)


@router.post("/{task}/approve", responses=returning(TaskStatus))
async def approve_task(swarm: Swarm, task_id: OneTask, body: Approve) -> Response:
    """It is refused if the task has other work by now."""
    return json(await swarm.tasks.approve(task_id, work=body.work))


@router.post("/{task}/reject", responses=returning(TaskStatus))
async def reject_task(swarm: Swarm, task_id: OneTask, body: Reject) -> Response:
    """Sends it back to a worker, which is a round."""
    return json(await swarm.tasks.reject(task_id, body.reason, work=body.work))


@router.post("/{task}/retry", responses=returning(TaskStatus))
async def retry_task(swarm: Swarm, task_id: OneTask, body: Retry) -> Response:
    """With three more rounds, from its kept work."""
    return json(await swarm.tasks.retry(task_id, body.note, budget_usd=body.budget_usd))


@router.post("/{task}/cancel", responses=returning(TaskStatus, many=True))
async def cancel_task(swarm: Swarm, task_id: OneTask) -> Response:
    """Returns it, and then the parts that were cancelled with it."""
    return json(await swarm.tasks.cancel(task_id))
