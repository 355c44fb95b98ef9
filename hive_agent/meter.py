"""What one turn, or one answer to an ask, costs."""

from hive_agent.parts import Parts


class Meter:
    """Is the harness's `Metered`."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self.usd = 0.0

    @property
    def has_budget(self) -> bool:
        return self._parts.settings.control.value.budget_usd is not None

    @property
    def must_halt(self) -> bool:
        return self._parts.brakes.hold is not None

    def charge(self, model: str, usd: float) -> None:
        self.usd = round(self.usd + usd, 9)
        self._parts.progress.spend(model, usd)

    def doubt(self, why: str | None) -> None:
        self._parts.presence.doubt_the_budget(why)
