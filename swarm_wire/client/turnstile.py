"""Lets the links of one process dial a server a few at a time.

If hundreds dialled at once, each would time out waiting for the others and then dial again, for
ever. And while a server is away, one of them can find that out for all.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary

from swarm_wire.errors import BrokerAway

AT_ONCE = 4
_BELIEVED_SECONDS = 0.1


class _Turnstile:
    def __init__(self) -> None:
        self.places = asyncio.Semaphore(AT_ONCE)
        self.failed_at = -math.inf
        self.failure: tuple[str, str | None] = "", None


_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[str, _Turnstile]] = WeakKeyDictionary()


@asynccontextmanager
async def turn_to_dial(url: str) -> AsyncIterator[None]:
    """Raises `BrokerAway` if another has just failed there. So it is for who will try again."""
    turnstiles = _by_loop.setdefault(asyncio.get_running_loop(), {})
    turnstile = turnstiles.get(url) or turnstiles.setdefault(url, _Turnstile())
    asked_at = time.monotonic()
    async with turnstile.places:
        if turnstile.failed_at > asked_at - _BELIEVED_SECONDS:
            raise BrokerAway(*turnstile.failure)
        try:
            yield
        except BrokerAway as error:
            turnstile.failed_at, turnstile.failure = time.monotonic(), (error.problem, error.mend)
            raise
