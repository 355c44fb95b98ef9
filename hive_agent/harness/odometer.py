"""What a running total has grown by. After a resume it may carry over, or start again."""

from collections.abc import Mapping

_ROUNDING = 1e-9


class Odometer:
    def __init__(self, last_totals: Mapping[str, float]) -> None:
        """`last_totals` are those of the process before, by model."""
        self.totals = dict(last_totals)
        self._may_have_restarted = True

    def start_at(self, totals: Mapping[str, float]) -> None:
        """A reading from before any spending, which leaves nothing to infer."""
        self.totals, self._may_have_restarted = dict(totals), False

    def advance(self, totals: Mapping[str, float]) -> dict[str, float]:
        """Only the first reading can show a restart. Any later one that is lower came late."""
        fell = any(totals.get(model, 0) < usd - _ROUNDING for model, usd in self.totals.items())
        if fell and self._may_have_restarted:
            self.totals = {}
        self._may_have_restarted = False
        growth = {model: usd - self.totals.get(model, 0) for model, usd in totals.items()}
        grown = {model: usd for model, usd in growth.items() if usd > _ROUNDING}
        self.totals |= {model: totals[model] for model in grown}
        return grown
