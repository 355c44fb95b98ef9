"""Stores a rollout's next step, and then makes its agents' keys match.

Any number of controllers may do this at once, and each may die at any point: the step is stored
first, by compare-and-swap, and a key is written only while that step still stands.
"""

from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from swarm_controller.actions.inference import change_of
from swarm_controller.rollouts import steps
from swarm_controller.store import audit, buckets, rollouts
from swarm_controller.store.audited_keys import fields_of
from swarm_controller.store.directory import DirectoryReader
from swarm_controller.store.rollouts import ById
from swarm_wire.agent_inference import AgentInference
from swarm_wire.client.link import Link
from swarm_wire.errors import SwarmError
from swarm_wire.swarm_rollouts import OpenRollout, Rollout, RolloutState, Values


class Outdated(SwarmError):
    def __init__(self) -> None:
        super().__init__("the rollout has moved on meanwhile", "see `rollout list`, and try again")


async def store(link: Link, before: OpenRollout, after: OpenRollout | None) -> None:
    """Raises `Outdated`."""

    def edit(now: ById) -> ById:
        if not _is_the_same_step(now.get(name := before.rollout.id), before):
            raise Outdated
        return now | {name: after} if after else {key: now[key] for key in now if key != name}

    await rollouts.change_open(link, edit)


async def carry_out(link: Link, name: str) -> Rollout:
    """Does whatever its stored step has left to do, and returns the rollout as it then is."""
    while held := (await rollouts.read_open(link)).get(name):
        with suppress(Outdated):
            members = (await DirectoryReader(link).directory()).agents
            if gone := held.before.keys() - members.keys():
                await store(link, held, held.without(gone))
            elif held.unwritten:
                others = await _write_keys(link, held)
                await store(link, held, replace(held.without(others), unwritten=()))
            elif held.ending:
                await _close(link, held)
            else:
                return held.rollout
    return (await rollouts.read_ended(link))[name]


async def abort_all(link: Link, reason: str, also: ById) -> None:
    """`also` are rollouts that the broker need not have as open, though its keys are theirs."""

    def edit(now: ById) -> ById:
        return {
            name: one if one.ending else steps.put_back(one, RolloutState.ABORTED, reason)
            for name, one in (now | also).items()
        }

    if also or await rollouts.read_open(link):
        for name in await rollouts.change_open(link, edit):
            await carry_out(link, name)


async def _write_keys(link: Link, held: OpenRollout) -> set[str]:
    """Returns the agents that it has left alone, since something else has changed them."""
    rollout, others = held.rollout, set[str]()

    def edit(agent: str, old: bytes) -> bytes:
        fields = fields_of(AgentInference, old)
        now: Values = {name: fields.get(name) for name in rollout.values}
        if not fields or now not in (held.before[agent], rollout.values):
            others.add(agent)
            return old
        wanted = held.before[agent] if held.puts_back else rollout.values
        return buckets.merge(old, AgentInference, wanted)

    async def check() -> None:
        if not _is_the_same_step((await rollouts.read_open(link)).get(rollout.id), held):
            raise Outdated

    change = change_of(link, "rollout put-back" if held.puts_back else "rollout set", ())
    change.last_check = check
    edits = {agent: partial(edit, agent) for agent in held.unwritten}
    with audit.acting_as(f"rollout {rollout.id}"):
        # A frozen controller may be about to give the new model to one that does not have it yet.
        await change.make(edits, forced=edits if held.puts_back else ())
    return others


async def _close(link: Link, held: OpenRollout) -> None:
    assert held.ending
    rollout = replace(held.rollout, state=held.ending, ended_at=link.now())
    if rollout.id not in await rollouts.read_ended(link):
        with audit.acting_as(f"rollout {rollout.id}"):
            before, after = {"state": held.rollout.state}, {"state": rollout.state}
            await audit.record(
                link,
                "rollout end",
                rollout.changed,
                about=rollout.reason,
                before=before,
                after=after,
            )
        await rollouts.add_ended(link, rollout)
    await store(link, held, None)


def _is_the_same_step(stored: OpenRollout | None, ours: OpenRollout) -> bool:
    """Its figures may have moved on."""

    def step(one: OpenRollout) -> object:
        return one.before, one.rollout.changed, one.unwritten, one.ending

    return stored is not None and step(stored) == step(ours)
