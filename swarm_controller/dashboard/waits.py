"""Requests that wait: how many a token may have, and when one is given up."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import anyio
from fastapi import HTTPException, Request

from swarm_controller.dashboard.callers import Caller
from swarm_host.lifetime import task_group

MAX_WAITS = 64
"""For each token."""
MAX_WAIT_SECONDS = 86_400

T = TypeVar("T")


class Waits(Counter[str]):
    @contextmanager
    def one_more(self, token: str) -> Iterator[None]:
        if self[token] >= MAX_WAITS:
            raise HTTPException(503, f"this token has {MAX_WAITS} requests waiting")
        self[token] += 1
        try:
            yield
        finally:
            self[token] -= 1


async def while_wanted(request: Request, who: Caller, wait: Callable[[], Awaitable[T]]) -> T:
    """Ends the wait when its client has gone, or its token."""

    async def end_when_nobody_waits(scope: anyio.CancelScope) -> None:
        while who.is_still_valid() and not await request.is_disconnected():
            await anyio.sleep(1)
        scope.cancel()

    with request.app.state.waits.one_more(who.token.name):
        async with task_group() as tasks:
            tasks.start_soon(end_when_nobody_waits, tasks.cancel_scope)
            return await wait()
    raise HTTPException(401, "this token has been removed")
