"""How the parts of one agent tell each other that something has changed."""

import asyncio
from contextlib import nullcontext

import anyio


class Bell:
    """Whoever changes something rings, and whoever waits looks again at what it cares about."""

    def __init__(self) -> None:
        self._next = asyncio.Event()

    def ring(self) -> None:
        self._next.set()
        self._next = asyncio.Event()

    async def wait(self, at_most: float | None = None) -> None:
        """Call it with no `await` since you last looked, or a ring may go unheard."""
        with nullcontext() if at_most is None else anyio.move_on_after(at_most):
            await self._next.wait()
