"""How whatever calls a model keeps to the budget."""

from typing import Protocol


class Metered(Protocol):
    was_halted: bool
    """Set when a call is refused, or the sandbox is ended to be made anew. Whatever then goes
    wrong is no fault of the mail or of the model."""

    @property
    def why_it_must_halt(self) -> str | None: ...

    @property
    def must_halt(self) -> bool: ...

    def charge(self, model: str, usd: float) -> None: ...

    def warn_of_budget(self, why: str) -> None:
        """Tells the operator why a budget would not hold as promised."""
