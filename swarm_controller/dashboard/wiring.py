"""What a route can ask to be given."""

from typing import Annotated

from fastapi import Depends, Query, Request

from swarm_controller import Controller
from swarm_controller.dashboard.callers import Caller
from swarm_controller.store.selection import Agents
from swarm_wire.names import parse_name


async def _controller(request: Request) -> Controller:
    controller: Controller = request.app.state.controller
    return controller


Swarm = Annotated[Controller, Depends(_controller)]


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


Who = Annotated[Caller, Depends(_caller)]


async def _some_agents(
    swarm: Swarm,
    who: Who,
    agents: Annotated[
        str | None, Query(description="`iris`, `iris,atlas`, `@tag` or `@all`")
    ] = None,
) -> Agents | None:
    return await who.narrow(swarm, agents)


async def _one_agent(swarm: Swarm, who: Who, agent: str) -> str:
    await who.narrow(swarm, name := parse_name(agent))
    return name


SomeAgents = Annotated[Agents | None, Depends(_some_agents)]
OneAgent = Annotated[str, Depends(_one_agent)]
"""These two are only ever agents that the caller may reach."""
