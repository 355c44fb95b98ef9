"""Makes one request for each of many agents, a bounded number at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

AT_ONCE = 32


async def fan_out(
    call: Callable[[Item], Awaitable[Result]], items: Iterable[Item], at_once: int = AT_ONCE
) -> list[Result]:
    """Results come in the order of `items`. After a failure no more are begun, and it is raised
    with nothing running."""
    everything = list(items)
    if len(everything) == 1:
        return [await call(everything[0])]
    todo, results = enumerate(everything), dict[int, Result]()
    failures: list[BaseException] = []

    async def work() -> None:
        for index, item in todo:
            try:
                results[index] = await call(item)
            except Exception as error:
                failures.append(error)
            if failures:
                return

    workers = [work() for _ in range(min(at_once, len(everything)))]
    failures += filter(None, await asyncio.gather(*workers, return_exceptions=True))
    if failures:
        raise failures[0]
    return [results[index] for index in range(len(everything))]
