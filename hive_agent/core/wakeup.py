"""How one task tells others that something has changed. Whoever wakes looks again.

Each service has a `Wakeup` for its own changes, and each waiter names those that it cares about.
"""

import asyncio
from contextlib import nullcontext

import anyio


class Wakeup:
    def __init__(self, *sources: "Wakeup") -> None:
        """It also fires whenever one of its `sources` does."""
        self._waiters: set[asyncio.Future[None]] = set()
        self._followers: list[Wakeup] = []
        for source in sources:
            source._followers.append(self)

    def notify(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        for follower in self._followers:
            follower.notify()

    async def wait(self, at_most: float | None = None) -> None:
        await wait_for_any(self, at_most=at_most)


async def wait_for_any(*wakeups: Wakeup, at_most: float | None = None) -> None:
    """Call it with no `await` since you last looked, or you may miss a change."""
    woken = asyncio.Future[None]()
    for wakeup in wakeups:
        wakeup._waiters.add(woken)
    try:
        with nullcontext() if at_most is None else anyio.move_on_after(at_most):
            await woken
    finally:
        for wakeup in wakeups:
            wakeup._waiters.discard(woken)
