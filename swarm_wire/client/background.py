"""Runs a library's loops behind an `async with` block."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import anyio

from swarm_wire.errors import KeyRefused


@asynccontextmanager
async def in_background(*loops: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Unlike a task group, this leaves the block's own exceptions unwrapped."""
    scope = anyio.CancelScope()

    async def run(loop: Callable[[], Awaitable[None]]) -> None:
        # From then on the link raises this in every call, where the caller can handle it.
        with suppress(KeyRefused):
            await loop()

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
