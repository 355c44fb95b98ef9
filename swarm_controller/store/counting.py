"""How far the library has got with work that grows with the swarm, for a command to show."""

from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from swarm_wire.client.fan_out import AT_ONCE, fan_out

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(eq=False)
class WorkCount:
    doing: str
    total: int
    done: int | None
    """None if it is one piece of work for them all."""
    of: str

    def advance(self) -> None:
        self.done = (self.done or 0) + 1


under_way: list[WorkCount] = []
"""The innermost is last."""


@contextmanager
def count(
    doing: str, total: int, *, counted: bool = True, of: str = "agents"
) -> Iterator[WorkCount]:
    under_way.append(begun := WorkCount(doing, total, 0 if counted else None, of))
    try:
        yield begun
    finally:
        under_way.remove(begun)


async def for_each(
    doing: str,
    call: Callable[[Item], Awaitable[Result]],
    items: Collection[Item],
    at_once: int = AT_ONCE,
) -> list[Result]:
    """A `fan_out` that is counted."""
    with count(doing, len(items)) as counter:

        async def counted(item: Item) -> Result:
            result = await call(item)
            counter.advance()
            return result

        return await fan_out(counted, items, at_once)
