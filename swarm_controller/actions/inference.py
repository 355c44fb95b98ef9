"""Changes what agents run on."""

import asyncio
from collections.abc import Awaitable, Mapping
from functools import partial

from swarm_controller.store import buckets
from swarm_controller.views.inference import Change, kept_revisions
from swarm_wire.agent_inference import BUCKET, SETTINGS, AgentInference
from swarm_wire.client.link import Link
from swarm_wire.client.streams import Stored
from swarm_wire.codec import decode
from swarm_wire.errors import InvalidInput, SwarmError, Undecodable
from swarm_wire.names import suggest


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
    link: Link, agent: str, fields: Mapping[str, object], stored: Stored | None = None
) -> Change:
    edit = partial(buckets.merge, schema=AgentInference, fields=fields)
    value, revision = await buckets.rewrite(link, BUCKET, agent, edit, stored, decides=fields)
    await buckets.signal(link, BUCKET, agent, revision)
    return Change(agent, decode(value, AgentInference), revision)


async def write_once_known(
    link: Link, agent: str, fields: Mapping[str, object], known: Awaitable[object]
) -> Change:
    """Reads the key while `known` checks the name, which spares a round trip."""
    _, stored = await asyncio.gather(known, buckets.read(link, BUCKET, agent))
    return await write(link, agent, fields, stored)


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
    _, written = await buckets.rewrite(link, BUCKET, agent, lambda _: value, decides=SETTINGS)
    await buckets.signal(link, BUCKET, agent, written)
    return Change(agent, inference, written)
