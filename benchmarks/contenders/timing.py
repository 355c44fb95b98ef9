"""Times one action of a contender's, many times over."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable
from statistics import median


class Timing:
    def __init__(self, action: Callable[[int], Awaitable[object]]) -> None:
        """`action` is given a number that it has not had before."""
        self._action = action
        self._numbers = itertools.count()

    async def median_ms(self, times: int, pause: float) -> float:
        """The `pause` lets whatever follows an action end before the next one begins."""
        took = []
        for number in itertools.islice(self._numbers, times):
            started = time.perf_counter()
            await self._action(number)
            took.append(time.perf_counter() - started)
            await asyncio.sleep(pause)
        return median(took) * 1000
