"""How long to wait before trying again."""

import random


def backoff(failures: int, first: float, most: float) -> float:
    """Doubles with each failure in a row. The jitter keeps a whole swarm from retrying as one."""
    return min(first * 2.0 ** min(failures - 1, 32), most) * random.uniform(0.75, 1)
