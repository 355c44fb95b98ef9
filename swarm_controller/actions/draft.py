"""A task as somebody wrote it, before the swarm has it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Draft:
    title: str
    """One line."""
    body: str = ""
    id: str | None = None
    """The file's own name for it."""
    after: tuple[str, ...] = ()
    """Ids as written: of other drafts in the file, or of existing tasks."""
    budget_usd: float | None = None
    key: str | None = None
    """At most 64 ASCII characters, and the same each time this item is imported."""
