"""Puts the routes and the page together."""

import asyncio
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.utils import get_openapi
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from swarm_controller import Controller
from swarm_controller.dashboard import (
    actions,
    governing,
    metrics,
    money,
    readings,
    responses,
    sending,
    stream,
    task_actions,
    task_readings,
)
from swarm_controller.dashboard.gate import Gate
from swarm_controller.dashboard.site import Site
from swarm_controller.dashboard.waits import Waits
from swarm_wire import __version__
from swarm_wire.errors import SwarmError

MAX_BODY_BYTES = 2 * 2**20

_STATIC = Path(__file__).with_name("static")


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = get_openapi(title="Hive Swarm", version=__version__, routes=self.routes)
        document["components"]["schemas"] |= responses.SCHEMAS
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return document | {"security": [{"token": []}]}


def application(controller: Controller, viewers: stream.LiveViewers, site: Site) -> ASGIApp:
    app = _App(
        docs_url=None,  # Those pages load their scripts from the network.
        redoc_url=None,
        max_body_size=MAX_BODY_BYTES,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.controller, app.state.viewers = controller, viewers
    app.state.waits = Waits()
    app.state.slow_readings = asyncio.Semaphore(task_readings.SLOW_READINGS_AT_ONCE)
    for error in (SwarmError, RequestValidationError, HTTPException):
        app.add_exception_handler(error, responses.refusal)
    of_agents = (readings, actions, sending, money, governing)
    for module in (*of_agents, task_readings, task_actions, stream, metrics):
        app.include_router(module.router)
    app.get("/healthz", openapi_extra={"security": []})(health)
    app.head("/healthz", include_in_schema=False)(health)
    app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)(page)
    app.mount("/static", StaticFiles(directory=_STATIC, follow_symlink=False))
    return Gate(app, site)


async def health(request: Request) -> Response:
    """200 while the controller is connected to its broker, and 503 while it is not."""
    connected = request.app.state.viewers.link.connected
    return responses.json({"ok": connected}, 200 if connected else 503)


async def page() -> Response:
    return FileResponse(_STATIC / "index.html")
