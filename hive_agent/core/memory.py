"""A harness's side of a conversation that can go on elsewhere."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Glance:
    edition: object
    """While it stays the same, the bytes only grow."""
    size: int
    bookmark: str


class Memory(Protocol):
    """A string of bytes, and a bookmark of a few hundred."""

    def glance(self) -> Glance | None:
        """None if this hive does not have the conversation. One that was dropped has no bytes."""

    def read(self, offset: int, size: int) -> bytes:
        """May raise `OSError`."""

    async def adopt(self, content: bytes, bookmark: str) -> None:
        """In place of its own, between turns. With no bookmark, it starts a fresh conversation.

        May raise `OSError` or `Undecodable`.
        """
