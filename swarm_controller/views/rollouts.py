"""A rollout's figures in words."""

from swarm_wire.money import dollars
from swarm_wire.swarm_rollouts import GroupFigures, Rollout


def headline(rollout: Rollout) -> str:
    state = {"canary": "is being tried", "spreading": "is spreading", "done": "is done"}.get(
        rollout.state, f"was {rollout.state.replace('_', ' ')}"
    )
    return f"the rollout {rollout.id} of {rollout.in_words} {state}: {rollout.reason}"


def figure_lines(rollout: Rollout) -> list[str]:
    sides = {"new": rollout.figures.new, "old": rollout.figures.old}
    return [f"{name}: {_in_words(side)}" for name, side in sides.items() if side.agents]


def _in_words(side: GroupFigures) -> str:
    words = (
        f"{side.agents} agent(s), {side.turns} turn(s), {side.failed} failed, {side.parks} park(s)"
    )
    if side.usd_per_turn is not None:
        words += f", {dollars(side.usd_per_turn)} and {side.seconds_per_turn:.1f} s a turn"
    if side.usd_per_task is not None:
        words += (
            f"; {side.landed} of {side.tasks} task(s) landed, at {dollars(side.usd_per_task)} each"
        )
    return words
