"""What a measure finds: rounds of the product, rounds of something else, and how they compare."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

Name = TypeVar("Name")
Sample = TypeVar("Sample")


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    rounds: list[float]
    against: str | None = None
    their_rounds: list[float] | None = None
    at_least: float | None = None
    at_most: float | None = None
    """The target. It bounds the ratio, or with nothing to compare against, the figure itself."""

    @property
    def ratios(self) -> list[float]:
        """Round by round, so that a slow spell of the machine's weighs on both sides."""
        pairs = zip(self.rounds, self.their_rounds or (), strict=False)
        return [ours / theirs for ours, theirs in pairs if theirs]

    @property
    def ratio(self) -> float | None:
        return median(self.ratios) if self.ratios else None

    @property
    def met(self) -> bool | None:
        """None if there is no target, or what it is compared against was too small to measure."""
        value = self.ratio if self.against else median(self.rounds)
        if value is not None and self.at_least is not None:
            return value >= self.at_least
        if value is not None and self.at_most is not None:
            return value <= self.at_most
        return None


async def interleaved(
    rounds: int, contenders: Mapping[Name, Callable[[], Awaitable[Sample]]], *, warm_up: bool = True
) -> dict[Name, list[Sample]]:
    """Each round begins with another contender, so that no drift in the machine favours one."""
    names = list(contenders)
    samples: dict[Name, list[Sample]] = {name: [] for name in names}
    for number in range(-warm_up, rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            sample = await contenders[name]()
            if number >= 0:
                samples[name].append(sample)
    return samples
