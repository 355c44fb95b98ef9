"""The rollouts that are under way, and those that have ended."""

from collections.abc import Callable
from typing import TypeAlias

from swarm_controller.store import buckets, jetstream
from swarm_wire.client.link import Link
from swarm_wire.codec import decode, encode
from swarm_wire.jetstream import key_subject
from swarm_wire.swarm_rollouts import (
    BUCKET,
    ENDED,
    OPEN,
    STREAM,
    OpenRollout,
    OpenRollouts,
    Rollout,
)

ById: TypeAlias = dict[str, OpenRollout]


async def read_open(link: Link) -> ById:
    return decode(buckets.value_of(await buckets.read(link, BUCKET, OPEN)), OpenRollouts).rollouts


async def change_open(link: Link, edit: Callable[[ById], ById]) -> ById:
    """`edit` is called again if another write came first."""

    def edit_bytes(old: bytes) -> bytes:
        return encode(OpenRollouts(edit(decode(old, OpenRollouts).rollouts)))

    value, _ = await buckets.rewrite(link, BUCKET, OPEN, edit_bytes)
    return decode(value, OpenRollouts).rollouts


async def read_ended(link: Link) -> dict[str, Rollout]:
    """Oldest first. One that two controllers have both stored is given once."""
    kept = jetstream.walk(link, STREAM, key_subject(BUCKET, ENDED))
    return {one.id: one for one in [decode(stored.data, Rollout) async for stored in kept]}


async def add_ended(link: Link, rollout: Rollout) -> None:
    await buckets.rewrite(link, BUCKET, ENDED, lambda _: encode(rollout))
