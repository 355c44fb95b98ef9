"""Makes one request for each of many agents, a bounded number at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


async def fan_out(
    call: Callable[[Item], Awaitable[Result]], items: Iterable[Item], at_once: int = 32
) -> list[Result]:
    """Results come in the order of `items`. The first failure is raised, with nothing running."""
    todo, results = list(items), list[Result]()
    for start in range(0, len(todo), at_once):
        calls = map(call, todo[start : start + at_once])
        for result in await asyncio.gather(*calls, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
            results.append(result)
    return results
