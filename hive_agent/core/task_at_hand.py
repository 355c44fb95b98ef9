"""What a turn knows of the task that it is for."""

from typing import Protocol


class TaskAtHand(Protocol):
    id: str
    is_review: bool

    @property
    def why_it_must_halt(self) -> str | None: ...

    def charge(self, usd: float) -> None: ...
