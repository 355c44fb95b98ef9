"""Whether a rollout goes on, goes back or waits. It does no I/O.

Evidence can never show that a ratio is just above or just below its bound. So an estimate decides
once its confidence interval rules out the far side of a margin around the bound. With the default
bound of 1.5, that margin is from an equal cost to a double one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from swarm_controller.rollouts import parks, statistics
from swarm_controller.rollouts.evidence import Evidence, Group, costs, task_ids, times
from swarm_controller.rollouts.parks import Blame, Others
from swarm_wire.agent_turns import TurnRecord, TurnResult
from swarm_wire.swarm_rollouts import Bounds, Figures, Ratio

_MARGIN = 1 / 3
_LEAST_OF_THE_OLD = 5
_LEAST_TASKS = 5
_MANY = 5
"""Times the turns that were asked for."""


class Decision(Enum):
    GO_ON = auto()
    GO_BACK = auto()
    WAIT = auto()


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    reason: str
    figures: Figures

    @property
    def goes_on(self) -> bool:
        return self.decision is Decision.GO_ON

    @property
    def goes_back(self) -> bool:
        return self.decision is Decision.GO_BACK


def judge(evidence: Evidence, others: Others, bounds: Bounds, *, is_first_step: bool) -> Verdict:
    """The first step must show that the cost is within its bound. A later one goes back only if
    it shows that the cost is beyond."""
    new, old = evidence.new, evidence.old
    cost, time = _ratio(evidence, costs), _ratio(evidence, times)
    is_priced = all(
        one.is_priced for side in (new, old) for one in side.with_result(TurnResult.DONE)
    )
    figures = Figures(new.figures(), old.figures(), cost if is_priced else None, time)
    park = parks.gravest(evidence, others)
    if park and park.blame is Blame.MODEL:
        return Verdict(Decision.GO_BACK, park.words, figures)
    if harm := next(_harms(evidence, figures, bounds, _MARGIN * is_first_step), None):
        return Verdict(Decision.GO_BACK, harm, figures)
    doubts = _doubts(evidence, figures, bounds, needs_proof=is_first_step)
    if doubt := park.words if park else next(doubts, None):
        return Verdict(Decision.WAIT, doubt, figures)
    return Verdict(Decision.GO_ON, "it has kept within its bounds", figures)


def _harms(evidence: Evidence, figures: Figures, bounds: Bounds, margin: float) -> Iterator[str]:
    (failed, turns), (others_failed, others) = evidence.new.failures(), evidence.old.failures()
    if _fails_too_often(evidence, bounds):
        # It must not go on making dead letters just because the others are idle.
        only_it_fails = (failed, others_failed) == (turns, 0)
        if statistics.is_more_often(failed, turns, others_failed, others) or (
            only_it_fails and statistics.is_above_rate(failed, turns, bounds.max_failure_rate)
        ):
            yield _failures(evidence)
    new, old = figures.new, figures.old
    if statistics.is_more_often(old.landed, old.tasks, new.landed, new.tasks):
        yield _landed(figures)
    ratios = []
    if not _too_few_turns(figures, bounds):
        ratios.append(("a turn costs", figures.cost_ratio, bounds.max_cost_ratio))
        ratios.append(("a turn takes", figures.time_ratio, bounds.max_time_ratio))
    elif figures.cost_ratio and figures.cost_ratio.estimate > bounds.max_cost_ratio:
        # A model can be so dear that budgets stop its agents before they have done their turns.
        # The first is left out, since it has had to fill the new model's cache.
        warm = _ratio(evidence, costs, but_for_the_first=True)
        if warm and warm.low > bounds.max_cost_ratio:
            ratios.append(("a turn costs", warm, bounds.max_cost_ratio))
    if figures.cost_ratio and min(new.tasks, old.tasks) >= _LEAST_TASKS:
        sides = _task_costs(evidence.new), _task_costs(evidence.old)
        ratios.append(
            ("a task costs", statistics.ratio_of_means(*sides, {}), bounds.max_cost_ratio)
        )
    for what, ratio, most in ratios:
        if ratio and ratio.estimate > most and ratio.low > most * (1 - margin):
            yield f"{what} {_as_much(ratio, most)}"


def _doubts(
    evidence: Evidence, figures: Figures, bounds: Bounds, *, needs_proof: bool
) -> Iterator[str]:
    if too_few := _too_few_turns(figures, bounds):
        yield too_few
    may_last = figures.new.turns >= _MANY * max(bounds.turns, Bounds().turns)
    way_out = "; more turns may not settle it, so `promote` or `abort` it" * may_last
    for sign in _signs_of_harm(evidence, figures, bounds, needs_proof=needs_proof):
        yield f"too little evidence: {sign}{way_out}"
    if figures.cost_ratio is None:
        yield "its cost is unknown; give each model a price, or `promote` it as it is"


def _signs_of_harm(
    evidence: Evidence, figures: Figures, bounds: Bounds, *, needs_proof: bool
) -> Iterator[str]:
    """What the bare figures hint at, though no test shows it."""
    if _fails_too_often(evidence, bounds):
        yield _failures(evidence)
    cost, most = figures.cost_ratio, bounds.max_cost_ratio
    if cost and (cost.estimate > most or (needs_proof and cost.high >= most * (1 + _MARGIN))):
        yield f"a turn costs {_as_much(cost, most)}"
    if (time := figures.time_ratio) and time.estimate > bounds.max_time_ratio:
        yield f"a turn takes {_as_much(time, bounds.max_time_ratio)}"
    new, old = figures.new, figures.old
    if old.landed and not new.tasks and task_ids(evidence.new.turns):
        yield f"no task has ended on the new settings, and {old.landed} landed on the old"
    if new.landed * old.tasks * (1 + _MARGIN) < old.landed * new.tasks:
        yield _landed(figures)
    dear, usual = new.usd_per_task, old.usd_per_task
    if dear and usual and dear > usual * most:
        yield f"a task costs {dear / usual:,.2f} times as much, and the bound is {most:g}"


def _fails_too_often(evidence: Evidence, bounds: Bounds) -> bool:
    """As far as the bare counts show."""
    (failed, turns), (others_failed, others) = evidence.new.failures(), evidence.old.failures()
    usual = others_failed / max(others, 1)
    return failed > max(bounds.max_failure_rate, usual * (1 + _MARGIN)) * turns


def _too_few_turns(figures: Figures, bounds: Bounds) -> str | None:
    wanted = max(bounds.turns, 2)
    for side, least, name in (
        (figures.new, wanted, "new"),
        (figures.old, min(wanted, _LEAST_OF_THE_OLD), "old"),
    ):
        if (done := side.turns - side.failed) < least:
            return f"too little evidence: {done} of {least} turns were done on the {name} settings"
    return None


def _failures(evidence: Evidence) -> str:
    (failed, turns), (others_failed, others) = evidence.new.failures(), evidence.old.failures()
    return f"{failed} of {turns} turns failed, against {others_failed} of {others}"


def _landed(figures: Figures) -> str:
    new, old = figures.new, figures.old
    return f"{new.landed} of {new.tasks} tasks landed, against {old.landed} of {old.tasks}"


def _as_much(ratio: Ratio, most: float) -> str:
    within = f"{ratio.low:,.2f} to {ratio.high:,.2f}"
    return f"{ratio.estimate:,.2f} times as much ({within}), and the bound is {most:g}"


def _ratio(
    evidence: Evidence,
    measure: Callable[[Sequence[TurnRecord]], list[float]],
    *,
    but_for_the_first: bool = False,
) -> Ratio | None:
    new, old, earlier = (
        {agent: measure(some) for agent, some in turns.items()}
        for turns in (evidence.new.turns, evidence.old.turns, evidence.earlier)
    )
    if but_for_the_first:
        new = {agent: values[1:] for agent, values in new.items()}
    return statistics.ratio_of_means(new, old, earlier)


def _task_costs(group: Group) -> dict[str, list[float]]:
    by_agent = defaultdict[str, list[float]](list)
    for task in group.tasks:
        by_agent[task.agent].append(task.usd)
    return by_agent
