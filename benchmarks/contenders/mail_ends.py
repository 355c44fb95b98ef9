"""The two ends of the mail measure, which are the same whoever carries the mail between them.

A body begins with its number and the time at which it was sent. `time.monotonic` is one clock for
all the processes of a machine.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from statistics import median
from typing import TypeAlias

Send: TypeAlias = Callable[[str], Awaitable[object]]

BODY_BYTES = 1024

_MANY = 64
_SILENCE_SECONDS = 15


class Sending:
    def __init__(self, send: Send, faster: Send | None = None) -> None:
        """`send` waits for word of the body. `faster` need not, so it cannot keep to a few in
        flight, and is used only for many."""
        self._send = send
        self._faster = faster or send
        self._sent = 0

    async def send(
        self, count: int, in_flight: int = 1, pause: float = 0, first: int | None = None
    ) -> float:
        """Returns when it began. `first` is for a receiver that others send to as well."""
        first = self._sent if first is None else first
        numbers, began = iter(range(first, first + count)), time.monotonic()
        self._sent = first + count
        send = self._faster if in_flight >= _MANY else self._send

        async def lane() -> None:
            for number in numbers:
                await send(f"{number} {time.monotonic()} ".ljust(BODY_BYTES, "x"))
                if pause:
                    await asyncio.sleep(pause)

        await asyncio.gather(*(lane() for _ in range(in_flight)))
        return began


class Receiving:
    """Each of a round's numbers must come, and only once."""

    def __init__(self) -> None:
        self._delays: dict[int, float] = {}
        self._expected = range(0)
        self._repeats = 0
        self._last_at = 0.0
        self._complete = asyncio.Event()

    @property
    def missing(self) -> int:
        return len(self._expected) - len(self._delays)

    def take(self, body: str) -> None:
        self._last_at = time.monotonic()
        digits, sent_at, _ = body.split(" ", 2)
        if (number := int(digits)) in self._delays or number not in self._expected:
            self._repeats += 1
        else:
            self._delays[number] = self._last_at - float(sent_at)
        if not self.missing:
            self._complete.set()

    async def expect(self, count: int, paced: bool) -> int:
        """Returns the first number. `paced` mail comes one message at a time."""
        first = self._expected.stop
        self._delays, self._expected = {}, range(first, first + count)
        self._complete.clear()
        return first

    async def outcome(self) -> tuple[float, float]:
        """When the last message came, and the median delay."""
        while not self._complete.is_set():
            missing = self.missing
            try:
                await asyncio.wait_for(self._complete.wait(), _SILENCE_SECONDS)
            except TimeoutError:
                if self.missing == missing:
                    problem = f"{missing} of {len(self._expected)} never arrived"
                    raise RuntimeError(problem) from None
        if self._repeats:
            raise RuntimeError(f"{self._repeats} arrived a second time")
        return self._last_at, median(self._delays.values())
