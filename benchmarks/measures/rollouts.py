"""How often a rollout errs, on seeded, made-up turns. It runs the product's own decisions.

The costs and times of turns are log-normal, a few turns fail on either model, and the rollout looks
again after each round of turns, through all of its steps.
"""

import math
import random
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from statistics import median

from benchmarks.figures import Figure
from benchmarks.stage import Plan
from swarm_controller.rollouts import evidence, steps, verdict
from swarm_controller.rollouts.parks import Others
from swarm_wire.agent_turns import TurnRecord, TurnResult
from swarm_wire.swarm_rollouts import Bounds, OpenRollout, Rollout, RolloutState

_BEGAN = datetime(2027, 1, 1, tzinfo=UTC)
_ROUND = timedelta(hours=1)
_MAX_ROUNDS = 200


@dataclass(frozen=True)
class Fleet:
    name: str
    agents: int = 10
    spread: float = 0.5
    """The standard deviation of the logarithm of a turn's cost."""
    agents_differ_by: float = 0
    """The same for each agent's usual cost."""
    earlier_turns: int = 0
    turns: int = Bounds().turns
    failure_rate: float = 0.03


FLEETS = (
    Fleet("steady turns"),
    Fleet("steady turns, --turns 5", turns=5),
    Fleet("uneven turns", spread=1),
    Fleet("uneven turns, --turns 5, 4 agents", agents=4, spread=1, turns=5),
    Fleet("one turn in five fails", failure_rate=0.2),
    Fleet("unlike agents, 50 earlier turns", agents_differ_by=0.7, earlier_turns=50),
    Fleet("unlike agents, no earlier turns", agents_differ_by=0.7),
)


async def measure(plan: Plan) -> list[Figure]:
    figures, runs = [], plan.size(400, quick=20)
    for fleet in FLEETS:
        for model, factor, wrong in (
            ("an equal model", 1, RolloutState.ROLLED_BACK),
            ("double the cost", 2, RolloutState.DONE),
        ):
            found = [simulate(fleet, factor, seed) for seed in range(runs)]
            ends, name = Counter(end for end, _ in found), f"{fleet.name}; {model}"
            figures += [
                Figure(f"{name}: {wrong}", "%", [100 * ends[wrong] / runs], at_most=5),
                Figure(f"{name}: still waits", "%", [100 * ends[None] / runs]),
                Figure(f"{name}: canaries' turns", "p50", [median(n for _, n in found)]),
            ]
    return figures


def simulate(fleet: Fleet, cost_factor: float, seed: int) -> tuple[RolloutState | None, int]:
    """How it ends, if it does, and how many turns the canaries took in the first step."""
    chance = random.Random(f"{fleet.name} {cost_factor} {seed}")
    names = [f"agent-{number}" for number in range(fleet.agents)]
    usual = {name: chance.lognormvariate(math.log(0.2), fleet.agents_differ_by) for name in names}

    def turn(agent: str, at: datetime, *, is_new: bool) -> TurnRecord:
        usd = usual[agent] * chance.lognormvariate(0, fleet.spread) * (cost_factor if is_new else 1)
        seconds = min(30 * chance.lognormvariate(0, fleet.spread), 3000)
        result = TurnResult.FAILED if chance.random() < fleet.failure_rate else TurnResult.DONE
        return TurnRecord("", at, seconds, result, "new" if is_new else "old", usd=usd)

    before = range(fleet.earlier_turns)
    turns = {name: [turn(name, _BEGAN - _ROUND, is_new=False) for _ in before] for name in names}
    held, of_canaries = _started(names, Bounds(turns=fleet.turns)), 0
    for number in range(1, _MAX_ROUNDS + 1):
        now, rollout = _BEGAN + number * _ROUND, held.rollout
        is_first = rollout.state is RolloutState.CANARY
        of_canaries += len(rollout.changed) * is_first
        for name in names:
            turns[name].append(turn(name, now, is_new=name in rollout.changed))
        found = evidence.gather(held, turns, None, now)
        judged = verdict.judge(found, Others(), rollout.bounds, is_first_step=is_first)
        if judged.goes_back:
            return RolloutState.ROLLED_BACK, of_canaries
        if judged.goes_on:
            held = steps.spread(held, [one for one in names if one not in rollout.changed], now)
        if held.ending:
            return held.ending, of_canaries
    return None, of_canaries


def _started(names: list[str], bounds: Bounds) -> OpenRollout:
    rollout = Rollout(
        id="simulated",
        model="new",
        effort=None,
        bounds=bounds,
        by="nobody",
        started_at=_BEGAN,
        agents=tuple(names),
        canaries=tuple(names[:2]),
        changed=tuple(names[:2]),
    )
    return OpenRollout(rollout, {name: {"model": None} for name in names}, _BEGAN)
