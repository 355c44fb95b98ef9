"""The routes that only read. Each returns what the command of its name does with `--json`."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from swarm_controller.actions.grants import Grant
from swarm_controller.dashboard import without_texts
from swarm_controller.dashboard.callers import Caller
from swarm_controller.dashboard.responses import (
    DeadLetter,
    Question,
    Schedule,
    Status,
    json,
    returning,
)
from swarm_controller.dashboard.site import TokenRole
from swarm_controller.dashboard.wiring import OneAgent, SomeAgents, Swarm, Who
from swarm_controller.members.tokens import Scope
from swarm_controller.views.answers import KeptAnswer
from swarm_controller.views.inference import Revision
from swarm_controller.views.status import AgentStatus
from swarm_controller.views.transcripts import Transcript
from swarm_controller.views.waiting_mail import WaitingMail
from swarm_wire import __version__
from swarm_wire.agent_subagents import Subagent
from swarm_wire.codec import Payload

router = APIRouter(prefix="/api")


class Session(Payload, frozen=True):
    role: TokenRole
    scope: Scope
    version: str


@router.get("/session", responses=returning(Session))
async def session(who: Who) -> Response:
    """What this token may do."""
    role = TokenRole.OPERATOR if who.token.scope is Scope.OPERATOR else TokenRole.VIEWER
    return json(Session(role, who.token.scope, __version__))


@router.get("/agents", responses=returning(Status, many=True))
async def status(swarm: Swarm, who: Who, agents: SomeAgents) -> Response:
    """Each agent's header, beside what was requested of it and what waits for it."""
    return json([_for(who, one) for one in await swarm.status(agents)])


@router.get("/agents/{agent}", responses=returning(Status))
async def status_of_one(swarm: Swarm, who: Who, agent: OneAgent) -> Response:
    (one,) = await swarm.status(agent)
    return json(_for(who, one))


@router.get("/agents/{agent}/history", responses=returning(Revision, many=True))
async def history(swarm: Swarm, agent: OneAgent) -> Response:
    """The last 64 revisions of its settings, oldest first."""
    return json(await swarm.history(agent))


@router.get("/agents/{agent}/transcript", responses=returning(Transcript))
async def transcript(
    swarm: Swarm, agent: OneAgent, before: int | None = None, after: int | None = None
) -> Response:
    """The end of its conversation. For more, give an earlier page's `before` or its `after`."""
    return json(await swarm.transcript(agent, before=before, after=after))


@router.get("/agents/{agent}/answers", responses=returning(KeptAnswer, many=True))
async def answers(
    swarm: Swarm, agent: OneAgent, last: Annotated[int, Query(ge=1, le=100)] = 10
) -> Response:
    """Oldest first."""
    return json(await swarm.answers(agent, last))


@router.get("/agents/{agent}/subagents", responses=returning(Subagent, many=True))
async def subagents(swarm: Swarm, agent: OneAgent) -> Response:
    """Its whole tree, oldest first."""
    return json(await swarm.subagents(agent))


@router.get("/mail", responses=returning(WaitingMail, many=True))
async def waiting_mail(
    swarm: Swarm, agents: SomeAgents, most: Annotated[int, Query(ge=1, le=1000)] = 128
) -> Response:
    """The oldest `most` of each agent, with what its running turn has taken."""
    return json(await swarm.waiting_mail(agents, most=most))


@router.get("/schedules", responses=returning(Schedule, many=True))
async def schedules(swarm: Swarm, agents: SomeAgents) -> Response:
    return json([one.to_json() for one in await swarm.schedules(agents)])


@router.get("/questions", responses=returning(Question, many=True))
async def questions(swarm: Swarm, agents: SomeAgents) -> Response:
    """Those that can still be answered, oldest first."""
    return json([one.to_json() for one in await swarm.questions(agents)])


@router.get("/grants", responses=returning(Grant, many=True))
async def grants(swarm: Swarm, agents: SomeAgents) -> Response:
    return json(await swarm.grants(agents))


@router.get("/dead-letters", responses=returning(DeadLetter, many=True))
async def dead_letters(
    swarm: Swarm, agents: SomeAgents, most: Annotated[int, Query(ge=1, le=100)] = 100
) -> Response:
    """The oldest first."""
    return json([one.to_json() for one in await swarm.dead_letters(agents, most=most)])


def _for(who: Caller, status: AgentStatus) -> dict[str, Any]:
    return status.to_json() if who.sees_texts else without_texts.status(status.to_json())
