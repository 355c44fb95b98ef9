"""The statistical tests, which are SciPy's. Importing this takes a second.

A rollout looks again after each turn and on several counts, so each single test is strict.
`./run bench rollouts` measures what comes of them together.
"""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeAlias

import numpy
from scipy import stats

from swarm_wire.swarm_rollouts import Ratio

ByAgent: TypeAlias = Mapping[str, Sequence[float]]

_RISK = 0.002
"""Of each single test."""
_AGENTS_DIFFER = 0.05
_LEAST_SPREAD = 0.02
"""A few equal values do not show that all are equal."""
_LEAST_HISTORY = 5
_WIDEST = 1e6


def is_more_often(count: int, of: int, others_count: int, others_of: int) -> bool:
    """By Fisher's exact test."""
    if count * others_of <= others_count * of:
        return False
    table = [[count, of - count], [others_count, others_of - others_count]]
    return bool(stats.fisher_exact(table, alternative="greater").pvalue < _RISK)


def is_above_rate(count: int, of: int, rate: float) -> bool:
    """By the exact binomial test."""
    return bool(count and stats.binomtest(count, of, rate, alternative="greater").pvalue < _RISK)


def ratio_of_means(new: ByAgent, old: ByAgent, earlier: ByAgent) -> Ratio | None:
    """By Student's t, on the logarithms of the two means. None if there are too few values.

    Agents that do different work differ on any model. So each is measured against its own `earlier`
    values, if those show that. Differences that remain make agents the unit, in place of turns.
    """
    new, old = _with_values(new), _with_values(old)
    usual = _usual_values(new, old, earlier)
    groups = _Group.of(new, usual), _Group.of(old, usual)
    if min(len(one.values) for one in groups) < 2:
        return None
    if not all(means := [fmean(one.values) for one in groups]):
        estimate = _WIDEST if means[0] else 0 if means[1] else 1
        return Ratio(estimate, estimate, estimate)
    # Costs are skewed, so a sample that has missed the dear turns looks both cheap and steady.
    spread = max(_LEAST_SPREAD, *(one.spread for one in groups))
    error = spread * math.sqrt(sum(one.variance_factor for one in groups))
    margin = error * stats.t.isf(_RISK, sum(len(one.values) - 1 for one in groups))
    by_agent = [one.relative() for one in groups]
    if (spare := sum(map(len, by_agent)) - 2) and _differ([*by_agent[0], *by_agent[1]]):
        sides = [[fmean(values) for values in group] for group in by_agent]
        scatter = sum(numpy.var(side) * len(side) for side in sides) / spare
        error = math.sqrt(scatter * sum(1 / len(side) for side in sides))
        margin = max(margin, error * stats.t.isf(_RISK, spare))
    estimate, factor = means[0] / means[1], math.exp(min(margin, math.log(_WIDEST)))
    return Ratio(*(round(one, 3) for one in (estimate, estimate / factor, estimate * factor)))


@dataclass(frozen=True)
class _Group:
    by_agent: list[list[float]]
    values: list[float]
    variance_factor: float
    """That of its mean, for values whose variance is 1."""

    @classmethod
    def of(cls, given: ByAgent, usual: ByAgent | None) -> "_Group":
        if usual is None:
            by_agent = [list(values) for values in given.values()]
            counts = []
        else:
            given = {agent: values for agent, values in given.items() if agent in usual}
            means = {agent: fmean(usual[agent]) for agent in given}
            by_agent = [[one / means[agent] for one in given[agent]] for agent in given]
            counts = [(len(values), len(usual[agent])) for agent, values in given.items()]
        values = [one for some in by_agent for one in some]
        of_the_usual = sum((own / len(values)) ** 2 / earlier for own, earlier in counts)
        return cls(by_agent, values, 1 / max(len(values), 1) + of_the_usual)

    @property
    def spread(self) -> float:
        return float(numpy.std(self.values, ddof=1)) / fmean(self.values)

    def relative(self) -> list[list[float]]:
        mean = fmean(self.values)
        return [[one / mean for one in values] for values in self.by_agent]


def _with_values(given: ByAgent) -> ByAgent:
    return {agent: values for agent, values in given.items() if values}


def _usual_values(new: ByAgent, old: ByAgent, earlier: ByAgent) -> ByAgent | None:
    known = {
        agent: values
        for agent in (*new, *old)
        if len(values := earlier.get(agent, ())) >= _LEAST_HISTORY and any(values)
    }
    is_enough = all(2 * len(known.keys() & group.keys()) > len(group) for group in (new, old))
    return known if is_enough and _differ(list(known.values())) else None


def _differ(by_agent: Sequence[Sequence[float]]) -> bool:
    """By the Kruskal-Wallis test."""
    if len(by_agent) < 2 or len({one for values in by_agent for one in values}) < 2:
        return False
    with warnings.catch_warnings(action="ignore"):  # It warns of small samples.
        return bool(stats.kruskal(*by_agent).pvalue < _AGENTS_DIFFER)
