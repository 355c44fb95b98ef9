"""Writes to a KV bucket by compare-and-swap, keeping the fields that this release does not know."""

import random
import secrets
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias, TypeVar

import anyio
import msgspec

from swarm_controller.store import jetstream
from swarm_controller.store.counting import for_each
from swarm_wire import agent_signal, stores
from swarm_wire.agent_signal import Signal
from swarm_wire.client.link import Link, NoResponders
from swarm_wire.client.streams import JetStreamError, Lineage, Stored, if_last_is, store
from swarm_wire.codec import decode, encode
from swarm_wire.errors import SwarmError, Undecodable
from swarm_wire.jetstream import bucket_stream, key_subject

S = TypeVar("S", bound=msgspec.Struct)
Edit: TypeAlias = Callable[[bytes], bytes]
"""It is called again if another write came first."""

NULL = msgspec.Raw(b"null")
_MAX_TRIES = 200


def value_of(stored: Stored | None) -> bytes:
    return b"{}" if stored is None or stored.deleted else stored.data


async def read(link: Link, bucket: str, key: str) -> Stored | None:
    return await jetstream.last(link, bucket_stream(bucket), key_subject(bucket, key))


@dataclass(frozen=True)
class Write:
    """A new value for a key, which holds only while the key is still as it was read."""

    key: str
    stored: Stored | None
    value: bytes
    lineage: Lineage | None

    @property
    def before(self) -> bytes:
        return value_of(self.stored)

    @property
    def is_needed(self) -> bool:
        old = self.stored
        return old is None or old.deleted or (self.value, self.lineage) != (old.data, old.lineage)


async def rewrite(
    link: Link, bucket: str, key: str, edit: Edit, decides: Iterable[str] = ()
) -> tuple[bytes, int]:
    """Returns the value and its revision. An edit that decides nothing new writes nothing.

    `decides` names the fields that the edit sets or unsets: an agent may still keep to one from a
    key that the broker has lost.
    """
    for tries in range(_MAX_TRIES):
        write = _edited(key, await read(link, bucket, key), edit, decides)
        if (revision := await _commit(link, bucket, write)) is not None:
            return write.value, revision
        await _back_off(tries)
    raise _contended(key, bucket)


async def rewrite_all(
    link: Link,
    bucket: str,
    edits: Mapping[str, Edit],
    first: Callable[[list[Write]], Awaitable[None]],
    *,
    decides: Iterable[str] = (),
    forced: Container[str] = (),
    known: Mapping[str, Stored | None] | None = None,
) -> dict[str, tuple[bytes, int]]:
    """As `rewrite`, for the keys of agents, and it signals each.

    `first` is awaited after the keys are read and before any is written. A `forced` key gets a new
    revision even if nothing changes, which fails the write of whoever has read it earlier. `known`
    are keys that you have just read.
    """
    done, just_read = dict[str, tuple[bytes, int]](), dict(known or {})

    async def prepare(key: str) -> Write:
        stored = just_read.pop(key) if key in just_read else await read(link, bucket, key)
        return _edited(key, stored, edits[key], decides)

    async def commit(write: Write) -> None:
        revision = await _commit(link, bucket, write, is_forced=write.key in forced)
        if revision is not None:
            done[write.key] = write.value, revision
            await signal(link, bucket, write.key, revision)

    for tries in range(_MAX_TRIES):
        writes = await for_each("reading", prepare, [key for key in edits if key not in done])
        await first(writes)
        await for_each("writing", commit, writes)
        if len(done) == len(edits):
            return {key: done[key] for key in edits}
        await _back_off(tries)
    raise _contended(next(key for key in edits if key not in done), bucket)


async def swap(link: Link, bucket: str, key: str, value: bytes, revision: int) -> int | None:
    """Returns the new revision, or None if the key has moved on from that one. 0 is no key."""
    return await _store(link, bucket, key, value, if_last_is(revision))


def _edited(key: str, stored: Stored | None, edit: Edit, decides: Iterable[str]) -> Write:
    return Write(key, stored, edit(value_of(stored)), _lineage_after(stored, decides))


async def _commit(link: Link, bucket: str, write: Write, *, is_forced: bool = False) -> int | None:
    revision = write.stored.seq if write.stored else 0
    if not (write.is_needed or is_forced):
        return revision
    headers = if_last_is(revision) | (write.lineage.headers if write.lineage else {})
    return await _store(link, bucket, write.key, write.value, headers)


async def _store(
    link: Link, bucket: str, key: str, value: bytes, headers: dict[str, str]
) -> int | None:
    try:
        return (await store(link, key_subject(bucket, key), value, headers)).seq
    except NoResponders:
        await jetstream.create_if_missing(link, stores.bucket(bucket).config())
    except JetStreamError as error:
        if not error.lost_the_race:
            raise
    return None


async def _back_off(tries: int) -> None:
    await anyio.sleep(random.uniform(0, min(0.002 * 2**tries, 0.1)))


def _contended(key: str, bucket: str) -> SwarmError:
    return SwarmError(f"others keep changing {key} in {bucket}", "try again")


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
