"""Waiting that costs little, for the loops that thousands of idle agents run."""

import asyncio
import math


def tick_within(seconds: float) -> float:
    """The event loop's last whole second before that many have passed.

    Waking costs more than an idle agent's work does, so the agents of a process wake together.
    """
    return math.floor(asyncio.get_running_loop().time() + seconds)


class Alarm(asyncio.Event):
    """Can also set itself. A cancel scope's time-out costs several times as much."""

    _timer: asyncio.TimerHandle | None = None
    is_due = False
    """Whether the time that it was last given has come."""

    def set_at(self, when: float) -> None:
        """By the event loop's clock, in place of any time that it was given before."""
        if self._timer:
            self._timer.cancel()
        self._timer, self.is_due = asyncio.get_running_loop().call_at(when, self._ring), False

    def _ring(self) -> None:
        self.is_due = True
        self.set()
