"""What a route can ask to be given."""

from typing import Annotated

from fastapi import Depends, Request

from swarm_controller import Controller


async def _controller(request: Request) -> Controller:
    controller: Controller = request.app.state.controller
    return controller


Swarm = Annotated[Controller, Depends(_controller)]
