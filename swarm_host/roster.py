"""What `up` tells one of its processes of agents: a line of JSON, whenever any of it changes.

The process answers each with an empty line, once no agent will begin a turn on an older table.
"""

from typing import Any

import msgspec


class Entry(msgspec.Struct, frozen=True):
    table: dict[str, Any]
    edition: int
    """When this changes, the agent finishes its running turns and starts again."""


class Roster(msgspec.Struct, frozen=True):
    agents: dict[str, Entry | None]
    """One with None finishes its running turns. One that is no longer named stops at once."""
    harness_dirs: list[str]
    """Those that any agent of the swarm names, since every sandbox hides them."""

    @property
    def is_the_last(self) -> bool:
        """The process exits once its agents have stopped."""
        return not any(self.agents.values())
