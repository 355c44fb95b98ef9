"""Runs a library's loops behind an `async with` block."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import anyio

from swarm_wire.errors import KeyRefused

_log = logging.getLogger(__name__)


@asynccontextmanager
async def in_background(*loops: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Unlike a task group, this leaves the block's own exceptions unwrapped."""
    scope = anyio.CancelScope()

    async def run(loop: Callable[[], Awaitable[None]]) -> None:
        try:
            await loop()
        except KeyRefused:
            pass  # From now on the link raises it in every call, where the caller can handle it.
        except Exception:
            _log.exception("a background loop has failed")  # The block may not end for days.
            raise

    async def run_all() -> None:
        with scope:
            async with anyio.create_task_group() as tasks:
                for loop in loops:
                    tasks.start_soon(run, loop)

    task = asyncio.create_task(run_all())
    try:
        yield
    finally:
        scope.cancel()
        with anyio.CancelScope(shield=True):
            await task
