"""Lets the links of one process dial a few at a time.

If hundreds dialled at once, each would time out waiting for the others and then dial again, for
ever. If each kept asking after a broker that is starting, they would leave it no CPU to start with.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary

from swarm_wire.errors import BrokerAway

AT_ONCE = 4
_BELIEVED_SECONDS = 0.1
_CROWDED_PAUSE_SECONDS = 1


class _Server:
    def __init__(self) -> None:
        self.dialling = asyncio.Semaphore(AT_ONCE)
        self.failed_at = -math.inf
        self.failure: tuple[str, str | None] = "", None


class Turnstile:
    def __init__(self) -> None:
        self._servers = defaultdict[str, _Server](_Server)
        self._pausing = asyncio.Semaphore(AT_ONCE)
        self._arrivals = 0

    @asynccontextmanager
    async def turn(self, url: str) -> AsyncIterator[None]:
        """Raises `BrokerAway` if another has just failed there. So it is for who will try again."""
        server, asked_at = self._servers[url], time.monotonic()
        async with server.dialling:
            if server.failed_at > asked_at - _BELIEVED_SECONDS:
                raise BrokerAway(*server.failure)
            try:
                yield
            except BrokerAway as error:
                server.failed_at, server.failure = time.monotonic(), (error.problem, error.mend)
                raise
            self._arrivals += 1

    async def pause(self, seconds: float) -> None:
        """After a failure. Of a crowd only a few try again, until one of them gets through."""
        is_crowded, arrivals = self._pausing.locked(), self._arrivals
        async with self._pausing:
            if self._arrivals == arrivals:
                await asyncio.sleep(_CROWDED_PAUSE_SECONDS if is_crowded else seconds)


_by_loop = WeakKeyDictionary[asyncio.AbstractEventLoop, Turnstile]()


def turnstile() -> Turnstile:
    loop = asyncio.get_running_loop()
    return _by_loop.get(loop) or _by_loop.setdefault(loop, Turnstile())
