"""What running totals of cost have grown by."""

from collections.abc import Mapping

_ROUNDING = 1e-9


class CostTotals:
    def __init__(self, start: Mapping[str, float]) -> None:
        """`start` is a reading from before any spending, by model."""
        self._totals = dict(start)

    def advance(self, totals: Mapping[str, float]) -> dict[str, float]:
        """A reading that is lower than an earlier one has only come late."""
        growth = {model: usd - self._totals.get(model, 0) for model, usd in totals.items()}
        grown = {model: usd for model, usd in growth.items() if usd > _ROUNDING}
        self._totals |= {model: totals[model] for model in grown}
        return grown
