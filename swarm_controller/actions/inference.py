"""Changes what agents run on."""

import asyncio
from collections.abc import Awaitable, Collection, Mapping
from functools import partial

from swarm_controller.actions.taking_out import take_out
from swarm_controller.store import buckets, rollouts
from swarm_controller.store.audited_keys import AuditedChange, fields_of
from swarm_controller.views.inference import Change, kept_revisions
from swarm_wire.agent_inference import BUCKET, SETTINGS, AgentInference
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.codec import decode
from swarm_wire.errors import InvalidInput, SwarmError, Undecodable
from swarm_wire.names import is_name, suggest


def parse_field(text: str) -> str:
    field = text.strip().lower().replace("-", "_")
    if field not in SETTINGS:
        raise InvalidInput(f"{text[:80]!r} is not a setting", suggest(field, SETTINGS))
    return field


def parse_values(given: Mapping[str, object]) -> dict[str, object]:
    """None stays None, which unsets."""
    values = {parse_field(name): value for name, value in given.items()}
    return {
        name: value if value is None else SETTINGS[name].parse(value)
        for name, value in values.items()
    }


async def write(
    link: Link, terms: list[str], named: Awaitable[list[str]], fields: Mapping[str, object]
) -> list[Change]:
    """`named` gives the agents that `terms` stand for. It reads all at once, which is quicker."""
    lone = terms if len(terms) == 1 and is_name(terms[0]) else []
    keys = fan_out(partial(buckets.read, link, BUCKET), lone)
    agents, stored, under_way = await asyncio.gather(named, keys, rollouts.read_open(link))
    taken_out = await take_out(link, under_way, agents, fields)
    edits = {
        agent: partial(
            buckets.merge, schema=AgentInference, fields={**taken_out.get(agent, {}), **fields}
        )
        for agent in agents
    }
    known = dict(zip(lone, stored, strict=True))
    written = await change_of(link, _action(fields), fields).make(
        edits, forced=taken_out, known=known
    )
    return [
        Change(agent, decode(value, AgentInference), revision)
        for agent, (value, revision) in written.items()
    ]


def change_of(link: Link, action: str, decides: Collection[str]) -> AuditedChange:
    return AuditedChange(link, action, BUCKET, partial(fields_of, AgentInference), decides)


def _action(fields: Mapping[str, object]) -> str:
    if all(value is None for value in fields.values()):
        return "unset"
    return f"set-{next(iter(fields))}".replace("_", "-") if len(fields) == 1 else "set"


async def rollback(link: Link, agent: str, revision: int | None) -> Change:
    kept = {stored.seq: buckets.value_of(stored) for stored in await kept_revisions(link, agent)}
    if not kept:
        raise SwarmError(f"nothing was ever set for {agent}, so there is nothing to roll back")
    numbers = [0, *kept]  # Revision 0 is what came before the first: nothing set.
    revision = numbers[-2] if revision is None else revision
    if revision not in numbers:
        raise SwarmError(f"{agent} has no revision {revision}", f"see `history {agent}`")
    value = kept.get(revision, b"{}")
    try:
        inference = decode(value, AgentInference)
    except Undecodable as error:
        raise SwarmError(f"revision {revision} does not decode ({error})", "name another") from None
    taken_out = await take_out(link, await rollouts.read_open(link), [agent], SETTINGS)
    change = change_of(link, "rollback", SETTINGS)
    written = await change.make({agent: lambda _: value}, forced=taken_out)
    return Change(agent, inference, written[agent][1])
