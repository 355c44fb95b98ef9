"""Writes to a KV bucket by compare-and-swap, keeping the fields that this release does not know."""

import random
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import anyio
import msgspec

from swarm_controller import jetstream
from swarm_wire import agent_signal
from swarm_wire.agent_signal import Signal
from swarm_wire.client.link import Link, NoResponders
from swarm_wire.client.streams import JetStreamError, Stored, if_last_is, store
from swarm_wire.codec import decode, encode
from swarm_wire.errors import SwarmError, Undecodable
from swarm_wire.jetstream import bucket_stream, key_subject

S = TypeVar("S", bound=msgspec.Struct)

HISTORY = 64
_MAX_TRIES = 200


def bucket_config(bucket: str, history: int = HISTORY) -> dict[str, Any]:
    return {
        "name": bucket_stream(bucket),
        "subjects": [key_subject(bucket, ">")],
        "max_msgs_per_subject": history,
        "discard": "new",
        "allow_direct": True,
        "allow_rollup_hdrs": True,
        "deny_delete": True,
    }


async def make_if_missing(link: Link, bucket: str) -> None:
    if await jetstream.stream_info(link, bucket_stream(bucket)) is None:
        await jetstream.create_stream(link, bucket_config(bucket))


def value_of(stored: Stored | None) -> bytes:
    return b"{}" if stored is None or stored.deleted else stored.data


async def read(link: Link, bucket: str, key: str) -> Stored | None:
    return await jetstream.last(link, bucket_stream(bucket), key_subject(bucket, key))


async def rewrite(
    link: Link, bucket: str, key: str, edit: Callable[[bytes], bytes], stored: Stored | None = None
) -> tuple[bytes, int]:
    """Returns the value and its revision. An edit that changes nothing writes nothing.

    Give `stored` if you have just read the key.
    """
    for tries in range(_MAX_TRIES):
        if tries or stored is None:
            stored = await read(link, bucket, key)
        revision, before = stored.seq if stored else 0, value_of(stored)
        if (after := edit(before)) == before:
            return before, revision
        try:
            ack = await store(link, key_subject(bucket, key), after, if_last_is(revision))
            return after, ack.seq
        except NoResponders:
            await make_if_missing(link, bucket)
        except JetStreamError as error:
            if not error.lost_the_race:
                raise
            await anyio.sleep(random.uniform(0, min(0.002 * 2**tries, 0.1)))
    raise SwarmError(f"others keep changing {key} in {bucket}; try again")


async def set_fields(
    link: Link, bucket: str, key: str, schema: type[S], fields: Mapping[str, object]
) -> tuple[S, int]:
    """A field given as None is removed."""
    value, revision = await rewrite(link, bucket, key, lambda old: merge(old, schema, fields))
    return decode(value, schema), revision


def merge(old: bytes, schema: type[msgspec.Struct], fields: Mapping[str, object]) -> bytes:
    try:
        kept: dict[str, object] = dict(decode(old, dict[str, msgspec.Raw]))
    except Undecodable:
        kept = {}  # No agent can use it, and the history still has it.
    kept |= fields
    known_first = dict.fromkeys(schema.__struct_fields__) | kept
    new = encode({name: value for name, value in known_first.items() if value is not None})
    try:
        decode(new, schema)
    except Undecodable as error:
        raise SwarmError(f"a stored field is not valid ({error}); set or unset it first") from None
    return new


async def purge(link: Link, bucket: str, key: str) -> None:
    """Replaces the key's history with a delete marker, which is what makes an agent forget."""
    if await read(link, bucket, key):
        marker = {"KV-Operation": "PURGE", "Nats-Rollup": "sub"}
        await store(link, key_subject(bucket, key), b"", marker)


async def signal(link: Link, bucket: str, agent: str, revision: int) -> None:
    nudge = Signal(agent_signal.READ, bucket, revision)
    await link.publish(agent_signal.subject(agent), encode(nudge))
