"""Whether a rollout goes on, goes back or waits. It does no I/O.

Evidence can never show that a ratio is just above or just below its bound. So an estimate decides
once its confidence interval rules out the far side of a margin around the bound. With the default
bound of 1.5, that margin is from an equal cost to a double one.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from swarm_controller.rollouts import parks, statistics
from swarm_controller.rollouts.evidence import Evidence, Group, measured
from swarm_controller.rollouts.parks import Blame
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


def judge(
    evidence: Evidence, bounds: Bounds, *, is_first_step: bool, others_are_in_a_turn: bool = False
) -> Verdict:
    """The first step must show that the cost is within its bound. A later one goes back only if
    it shows that the cost is beyond."""
    new, old = evidence.new, evidence.old
    cost, time = (
        statistics.ratio_of_means(
            *(measured(turns, measure) for turns in (new.turns, old.turns, evidence.earlier))
        )
        for measure in (_cost_of, _time_of)
    )
    is_priced = all(
        one.is_priced for side in (new, old) for one in side.with_result(TurnResult.DONE)
    )
    figures = Figures(new.figures(), old.figures(), cost if is_priced else None, time)
    park = parks.gravest(evidence, others_are_in_a_turn=others_are_in_a_turn)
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
        yield f"{new.landed} of {new.tasks} tasks landed, against {old.landed} of {old.tasks}"
    ratios = []
    if not _too_few_turns(figures, bounds):
        ratios.append(("a turn costs", figures.cost_ratio, bounds.max_cost_ratio))
        ratios.append(("a turn takes", figures.time_ratio, bounds.max_time_ratio))
    if figures.cost_ratio and min(new.tasks, old.tasks) >= _LEAST_TASKS:
        costs = _task_costs(evidence.new), _task_costs(evidence.old)
        ratios.append(
            ("a task costs", statistics.ratio_of_means(*costs, {}), bounds.max_cost_ratio)
        )
    for what, ratio, most in ratios:
        if ratio and ratio.estimate > most and ratio.low > most * (1 - margin):
            yield f"{what} {_times(ratio, most)}"


def _doubts(
    evidence: Evidence, figures: Figures, bounds: Bounds, *, needs_proof: bool
) -> Iterator[str]:
    if too_few := _too_few_turns(figures, bounds):
        yield too_few
    may_last = figures.new.turns >= _MANY * max(bounds.turns, Bounds().turns)
    way_out = "; more turns may not settle it, so `promote` or `abort` it" * may_last
    if _fails_too_often(evidence, bounds):
        yield f"too little evidence: {_failures(evidence)}{way_out}"
    cost, most = figures.cost_ratio, bounds.max_cost_ratio
    if cost is None:
        yield "its cost is unknown; give each model a price, or `promote` it as it is"
    elif cost.estimate > most or (needs_proof and cost.high >= most * (1 + _MARGIN)):
        yield f"too little evidence: a turn costs {_times(cost, most)}{way_out}"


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


def _times(ratio: Ratio, most: float) -> str:
    within = f"{ratio.low:,.2f} to {ratio.high:,.2f}"
    return f"{ratio.estimate:,.2f} times as much ({within}), and the bound is {most:g}"


def _cost_of(turn: TurnRecord) -> float:
    return turn.usd


def _time_of(turn: TurnRecord) -> float:
    """A second is added, so that quick turns are not judged by a harness's restart."""
    return turn.seconds + 1


def _task_costs(group: Group) -> dict[str, list[float]]:
    costs = defaultdict[str, list[float]](list)
    for task in group.tasks:
        costs[task.agent].append(task.usd)
    return costs
