"""The routes of budgets and spend."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import Field

from swarm_controller.dashboard.bodies import Body, Selection
from swarm_controller.dashboard.responses import json, returning
from swarm_controller.dashboard.task_access import access_of
from swarm_controller.dashboard.wiring import SomeAgents, Swarm, Who
from swarm_controller.views.budgets import Budget
from swarm_controller.views.costs import By, Cost
from swarm_controller.views.spend import Spend
from swarm_controller.views.spreadsheet import as_csv
from swarm_wire.codec import Payload
from swarm_wire.errors import InvalidInput
from swarm_wire.periods import Period

router = APIRouter(prefix="/api")


class SetBudget(Selection):
    usd: Annotated[float | None, Field(description="Null lifts it.")]
    shared: Annotated[bool, Field(description="One pool for them all.")] = False
    per: Annotated[str | None, Field(description="Of a shared one: day, week, month, total")] = None


class SetTimezone(Body):
    timezone: str


class OwnBudget(Payload, frozen=True):
    agent: str
    budget_usd: float | None


class Timezone(Payload, frozen=True):
    timezone: str


@router.post("/set-budget", responses=returning(list[OwnBudget], Budget))
async def set_budget(swarm: Swarm, body: SetBudget) -> Response:
    """Returns a line for each agent, or else the shared budget. A lifted one is an empty list."""
    if not body.shared:
        if body.per not in (None, Period.DAY):
            raise InvalidInput("an agent's own budget is for a day", "set `shared` too")
        changes = await swarm.set_budget(body.agents, body.usd)
        return json([OwnBudget(one.agent, one.control.budget_usd) for one in changes])
    if body.usd is None:
        await swarm.budgets.lift(body.agents, per=body.per)
        return json([])
    return json(await swarm.budgets.share(body.agents, body.usd, per=body.per or Period.DAY))


@router.post("/set-timezone", responses=returning(Timezone))
async def set_timezone(swarm: Swarm, body: SetTimezone) -> Response:
    """Where the days, weeks and months of all budgets begin."""
    return json(Timezone(await swarm.set_timezone(body.timezone)))


@router.get("/budgets", responses=returning(Budget, many=True))
async def budgets(swarm: Swarm, who: Who, agents: SomeAgents) -> Response:
    """Every limit on spend, its use, and when it will run out at this rate."""
    found = await swarm.budgets.list(agents)
    if who.token.agents is not None:
        found = [one for one in found if one.kind == "agent"]
    return json(found)


@router.get("/spend", responses=returning(Spend, Cost, many=True))
async def spend(
    request: Request,
    swarm: Swarm,
    who: Who,
    agents: SomeAgents,
    days: int = 7,
    by: By | None = None,
    csv: bool = False,
) -> Response:
    """By agent, day and model. With `by`, the cost of a turn and of a landed task."""
    if by is None:
        spent = await swarm.spend(agents, days=days)
        return _as_a_file(as_csv(Spend, spent)) if csv else json(spent)
    async with request.app.state.slow_readings:
        costs = await swarm.spend_by(by, agents, days=days)
    if by in (By.TASK, By.PROJECT):
        access = await access_of(swarm, who)
        costs = [one for one in costs if access.reaches(one.project or "")]
    costs = costs if who.sees_texts else [replace(one, title=None) for one in costs]
    return _as_a_file(as_csv(Cost, costs)) if csv else json(costs)


def _as_a_file(text: str) -> Response:
    name = {"Content-Disposition": 'attachment; filename="spend.csv"'}
    return Response(text, media_type="text/csv", headers=name)
