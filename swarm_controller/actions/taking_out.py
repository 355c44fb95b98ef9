"""A person's change of an agent's model or effort wins over a rollout, and takes that agent out."""

from collections.abc import Collection

from swarm_controller.store import audit, rollouts
from swarm_controller.store.rollouts import ById
from swarm_wire.client.link import Link
from swarm_wire.swarm_rollouts import RolloutState, Values


async def take_out(
    link: Link, under_way: ById, agents: Collection[str], fields: Collection[str]
) -> dict[str, Values]:
    """Call it before those fields are written. Returns the agents that a rollout held, each with
    what it is to have back of the rollout's other fields.

    Give each a new revision, so that a rollout which has already read its key cannot write it.
    """
    leaving, back = dict[str, list[str]](), dict[str, Values]()
    for name, one in under_way.items():
        held = [agent for agent in agents if agent in one.before]
        if held and not one.rollout.values.keys().isdisjoint(fields):
            leaving[name] = held
            keeps = one.ending is RolloutState.DONE
            back |= {agent: {} if keeps else one.before[agent] for agent in held}
            await audit.record(
                link, "rollout take-out", held, before={"rollout": name}, after={"rollout": None}
            )
    if leaving:
        await rollouts.change_open(
            link,
            lambda now: {name: one.without(leaving.get(name, ())) for name, one in now.items()},
        )
    return back
