"""The routes that only read. Each returns what the command of its name does with `--json`."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from swarm_controller.actions.grants import Grant
from swarm_controller.dashboard.responses import (
    DeadLetter,
    Question,
    Schedule,
    Status,
    json,
    returning,
)
from swarm_controller.dashboard.site import TokenRole
from swarm_controller.dashboard.wiring import Swarm
from swarm_controller.views.inference import Revision
from swarm_controller.views.spend import Spend
from swarm_controller.views.transcripts import Transcript
from swarm_wire import __version__
from swarm_wire.codec import Payload
from swarm_wire.names import parse_name

router = APIRouter(prefix="/api")

Agents = Annotated[str | None, Query(description="`iris`, `iris,atlas`, `@tag` or `@all`")]


class Session(Payload, frozen=True):
    role: TokenRole
    version: str


@router.get("/session", responses=returning(Session))
async def session(request: Request) -> Response:
    """What this token may do."""
    return json(Session(request.state.role, __version__))


@router.get("/agents", responses=returning(Status, many=True))
async def status(swarm: Swarm, agents: Agents = None) -> Response:
    """Each agent's header, beside what was requested of it and what waits for it."""
    return json([one.to_json() for one in await swarm.status(agents)])


@router.get("/agents/{agent}", responses=returning(Status))
async def status_of_one(swarm: Swarm, agent: str) -> Response:
    (one,) = await swarm.status(parse_name(agent))
    return json(one.to_json())


@router.get("/agents/{agent}/history", responses=returning(Revision, many=True))
async def history(swarm: Swarm, agent: str) -> Response:
    """The last 64 revisions of its settings, oldest first."""
    return json(await swarm.history(agent))


@router.get("/agents/{agent}/transcript", responses=returning(Transcript))
async def transcript(
    swarm: Swarm, agent: str, before: int | None = None, after: int | None = None
) -> Response:
    """Its latest events. For more, give an earlier page's `before` or its `after`."""
    return json(await swarm.transcript(agent, before=before, after=after))


@router.get("/schedules", responses=returning(Schedule, many=True))
async def schedules(swarm: Swarm, agents: Agents = None) -> Response:
    return json([one.to_json() for one in await swarm.schedules(agents)])


@router.get("/questions", responses=returning(Question, many=True))
async def questions(swarm: Swarm, agents: Agents = None) -> Response:
    """Those that can still be answered, oldest first."""
    return json([one.to_json() for one in await swarm.questions(agents)])


@router.get("/grants", responses=returning(Grant, many=True))
async def grants(swarm: Swarm, agents: Agents = None) -> Response:
    return json(await swarm.grants(agents))


@router.get("/dead-letters", responses=returning(DeadLetter, many=True))
async def dead_letters(
    swarm: Swarm, agents: Agents = None, most: Annotated[int, Query(ge=1, le=100)] = 100
) -> Response:
    """The oldest first."""
    return json([one.to_json() for one in await swarm.dead_letters(agents, most=most)])


@router.get("/spend", responses=returning(Spend, many=True))
async def spend(swarm: Swarm, agents: Agents = None, days: int = 7) -> Response:
    """By agent, UTC day and model."""
    return json(await swarm.spend(agents, days=days))
