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

    async def draw(self) -> None:
        """Waits until shared budgets allow one more call, or until it must halt."""

    def charge(self, model: str, usd: float) -> None: ...

    def count(self, prompt_tokens: int, cached_tokens: int, *, is_priced: bool) -> None: ...

    def warn_of_budget(self, why: str) -> None:
        """Tells the operator why a budget would not hold as promised."""
