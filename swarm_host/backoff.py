"""How long to wait before trying again."""

import random


def backoff(failures: int, first: float, most: float) -> float:
    """Doubles with each failure in a row. The jitter keeps a whole swarm from retrying as one."""
    return min(first * 2.0 ** min(failures - 1, 32), most) * random.uniform(0.75, 1)


class Restarts:
    """Of something that keeps failing. Half a minute of work forgives what came before."""

    def __init__(self) -> None:
        self._failures = 0

    def delay(self, *, ran_seconds: float) -> float:
        self._failures = 1 if ran_seconds > 30 else self._failures + 1
        return backoff(self._failures, first=0.5, most=30)
