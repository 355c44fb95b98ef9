"""Writes to a KV bucket by compare-and-swap, keeping the fields that this release does not know."""

import random
import secrets
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TypeVar

import anyio
import msgspec

from swarm_controller.store import jetstream
from swarm_wire import agent_signal, stores
from swarm_wire.agent_signal import Signal
from swarm_wire.client.link import Link, NoResponders
from swarm_wire.client.streams import JetStreamError, Lineage, Stored, if_last_is, store
from swarm_wire.codec import decode, encode
from swarm_wire.errors import SwarmError, Undecodable
from swarm_wire.jetstream import bucket_stream, key_subject

S = TypeVar("S", bound=msgspec.Struct)

NULL = msgspec.Raw(b"null")
_MAX_TRIES = 200


def value_of(stored: Stored | None) -> bytes:
    return b"{}" if stored is None or stored.deleted else stored.data


async def read(link: Link, bucket: str, key: str) -> Stored | None:
    return await jetstream.last(link, bucket_stream(bucket), key_subject(bucket, key))


async def rewrite(
    link: Link,
    bucket: str,
    key: str,
    edit: Callable[[bytes], bytes],
    stored: Stored | None = None,
    decides: Iterable[str] = (),
) -> tuple[bytes, int]:
    """Returns the value and its revision. An edit that decides nothing new writes nothing.

    Give `stored` if you have just read the key. `decides` names the fields that the edit sets or
    unsets: an agent may still keep to one from a key that the broker has lost.
    """
    for tries in range(_MAX_TRIES):
        if tries or stored is None:
            stored = await read(link, bucket, key)
        revision, before = stored.seq if stored else 0, value_of(stored)
        after, lineage = edit(before), _lineage_after(stored, decides)
        if stored and not stored.deleted and (after, lineage) == (before, stored.lineage):
            return before, revision
        headers = if_last_is(revision) | (lineage.headers if lineage else {})
        try:
            ack = await store(link, key_subject(bucket, key), after, headers)
            return after, ack.seq
        except NoResponders:
            await jetstream.create_if_missing(link, stores.bucket(bucket).config())
        except JetStreamError as error:
            if not error.lost_the_race:
                raise
            await anyio.sleep(random.uniform(0, min(0.002 * 2**tries, 0.1)))
    raise SwarmError(f"others keep changing {key} in {bucket}", "try again")


def _lineage_after(stored: Stored | None, decides: Iterable[str]) -> Lineage | None:
    before = stored.lineage if stored else Lineage(secrets.token_hex(4))
    return before and Lineage(before.key_id, before.decided.union(decides))


async def set_fields(
    link: Link, bucket: str, key: str, schema: type[S], fields: Mapping[str, object]
) -> tuple[S, int]:
    """A field given as None is removed, and one given as `NULL` is stored as null."""
    edit = partial(merge, schema=schema, fields=fields)
    value, revision = await rewrite(link, bucket, key, edit, decides=fields)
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
        raise SwarmError(
            f"a stored field is not valid ({error})", "set or unset it first"
        ) from None
    return new


async def signal(link: Link, bucket: str, agent: str, revision: int) -> None:
    nudge = Signal(agent_signal.READ, bucket, revision)
    await link.publish(agent_signal.subject(agent), encode(nudge))
