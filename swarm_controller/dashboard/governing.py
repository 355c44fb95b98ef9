"""The routes of rollouts and the audit log. A token that is limited to some agents has neither."""

from collections import deque
from contextlib import aclosing
from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from swarm_controller.dashboard.bodies import Selection
from swarm_controller.dashboard.responses import json, returning
from swarm_controller.dashboard.wiring import SomeAgents, Swarm, Who
from swarm_wire.audit_log import KEPT_DAYS, AuditRecord
from swarm_wire.swarm_rollouts import Bounds, Rollout

_DEFAULT = Bounds()


async def _reaches_all(who: Who) -> None:
    if who.token.agents is not None:
        raise HTTPException(403, "this token reaches only some agents")


router = APIRouter(prefix="/api", dependencies=[Depends(_reaches_all)])


class StartRollout(Selection):
    model: str | None = None
    effort: str | None = None
    canary: int | None = None
    turns: int = _DEFAULT.turns
    max_cost_ratio: float = _DEFAULT.max_cost_ratio
    max_failure_rate: float = _DEFAULT.max_failure_rate
    max_time_ratio: float = _DEFAULT.max_time_ratio


@router.get("/rollouts", responses=returning(Rollout, many=True))
async def rollouts(swarm: Swarm) -> Response:
    """Those that are open, and the last 64 that have ended. The oldest is first."""
    return json(await swarm.rollouts.list())


@router.post("/rollouts", responses=returning(Rollout))
async def start_rollout(swarm: Swarm, body: StartRollout) -> Response:
    return json(await swarm.rollouts.start(**body.model_dump()))


@router.post("/rollouts/{rollout}/promote", responses=returning(Rollout))
async def promote_rollout(swarm: Swarm, rollout: str) -> Response:
    """Changes all of its agents now, with no more evidence."""
    return json(await swarm.rollouts.promote(rollout))


@router.post("/rollouts/{rollout}/abort", responses=returning(Rollout))
async def abort_rollout(swarm: Swarm, rollout: str) -> Response:
    """Puts back what each agent had."""
    return json(await swarm.rollouts.abort(rollout))


@router.get("/audit", responses=returning(AuditRecord, many=True))
async def audit(
    request: Request,
    swarm: Swarm,
    agents: SomeAgents,
    days: Annotated[float, Query(gt=0, le=KEPT_DAYS)] = 30,
    most: Annotated[int, Query(ge=1, le=10_000)] = 1000,
) -> Response:
    """The last `most` changes of those days, oldest first."""
    latest = deque[AuditRecord](maxlen=most)
    async with (
        request.app.state.slow_readings,
        aclosing(swarm.audit(agents, since=timedelta(days=days))) as records,
    ):
        async for record in records:
            latest.append(record)
    return json(list(latest))
