"""What `@all` sets for every agent: those that are here, those that are away, and those to come.

A new agent copies a template, and is listed in the directory only later. So that neither side can
miss the other, `set_for_all` writes the template before it looks for keys, and `inherit` writes the
key before it looks at the template again.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import msgspec

from swarm_controller.store import buckets, control_keys, jetstream
from swarm_controller.store.directory import DirectoryReader
from swarm_wire.agent_control import BUCKET, STREAM, TEMPLATE_KEY, AgentControl
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.codec import decode
from swarm_wire.errors import Undecodable


async def set_for_all(
    link: Link, reader: DirectoryReader, action: str, fields: Mapping[str, object]
) -> list[str]:
    """Writes to all but the directory's members, and returns those."""
    members = (await reader.directory()).agents
    await control_keys.change(link, action, [TEMPLATE_KEY], lambda _: fields)
    info = await jetstream.stream_info(link, STREAM, by_subject=True) or jetstream.StreamInfo()
    keys = {subject.rpartition(".")[2] for subject in info.state.subjects or ()}
    others = sorted(keys - members.keys() - {TEMPLATE_KEY})
    stored = await fan_out(partial(buckets.read, link, BUCKET), others)
    away = [agent for agent, key in zip(others, stored, strict=True) if key and not key.deleted]
    await control_keys.change(link, action, away, lambda _: fields)
    return list((await reader.directory()).agents)


async def timezone(link: Link) -> str:
    with suppress(Undecodable):
        return decode(await template(link), AgentControl).timezone
    return "UTC"


async def template(link: Link) -> bytes:
    return buckets.value_of(await buckets.read(link, BUCKET, TEMPLATE_KEY))


async def inherit(link: Link, agent: str) -> None:
    """Gives a new agent its key. One that has been away has its own."""
    copied = await template(link)
    await buckets.rewrite(link, BUCKET, agent, lambda own: copied if own == b"{}" else own)
    while (latest := await template(link)) != copied:
        before, after = map(partial(decode, schema=dict[str, msgspec.Raw]), (copied, latest))
        changed = {name: value for name, value in after.items() if before.get(name) != value}
        await buckets.set_fields(link, BUCKET, agent, AgentControl, changed)
        copied = latest
