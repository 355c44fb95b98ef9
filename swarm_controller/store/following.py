"""Reads a stream from some time on, and follows it through restarts of the broker."""

import asyncio
import itertools
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import anyio

from swarm_controller.store import jetstream
from swarm_wire.client.directory import NotSetUp
from swarm_wire.client.link import Link
from swarm_wire.client.streams import Response
from swarm_wire.codec import encode
from swarm_wire.errors import BrokerAway, SwarmError
from swarm_wire.jetstream import FIRST_STORED

if TYPE_CHECKING:
    from nats.aio.msg import Msg

_BATCH = 64
_PULL_BYTES = 2**20
_PULL_SECONDS = 2
_PULL_IS_FULL = ("Message Size Exceeds MaxBytes", "Batch Completed")
_STOPPED = "the broker stopped sending events"
_LONGEST = timedelta(days=3650)


@dataclass(frozen=True)
class Followed:
    subject: str
    data: bytes
    cutoff: datetime | None
    """Set if `restore` wrote it: the broker counts its age from then, so it may be from before."""

    def is_due(self, at: datetime) -> bool:
        """Of something in it that happened then."""
        return not (self.cutoff and at.timestamp() < self.cutoff.timestamp())


class _Consumer(Response, frozen=True):
    num_pending: int = 0


async def read(
    link: Link, stream: str, subjects: list[str], since: timedelta, *, follow: bool
) -> AsyncGenerator[Followed, None]:
    known = await jetstream.stream_info(link, stream)  # Also sets the clock.
    cutoff = link.now() - min(since, _LONGEST)
    last: Msg | None = None
    while True:
        began_after = last
        try:
            if (info := await jetstream.stream_info(link, stream)) is None:
                raise NotSetUp
            if last and known and info.created != known.created:  # Its numbers start again.
                cutoff, last = last.metadata.timestamp, None
            known, config = info, _start(cutoff, last) | {"filter_subjects": subjects}
            async with aclosing(_pull(link, stream, config, follow)) as pulled:
                async for last in pulled:
                    restored = FIRST_STORED in (last.headers or {})
                    yield Followed(last.subject, last.data, cutoff if restored else None)
            return
        except BrokerAway:
            # Our caller may have kept us waiting until the broker forgot us.
            if not follow and last is began_after:
                raise
            await anyio.sleep(0.25)


def _start(cutoff: datetime, last: "Msg | None") -> dict[str, Any]:
    if last is None:
        return {"deliver_policy": "by_start_time", "opt_start_time": cutoff}
    return {
        "deliver_policy": "by_start_sequence",
        "opt_start_seq": last.metadata.sequence.stream + 1,
    }


@asynccontextmanager
async def _consumer(
    link: Link, stream: str, config: dict[str, Any]
) -> AsyncIterator[tuple[str, int]]:
    """Gives its name, and how many messages wait for it."""
    name = secrets.token_hex(8)
    where = f"{stream}.{name}"
    # If we die, the broker removes it once nobody has pulled from it for an hour.
    ours = {"name": name, "ack_policy": "none", "inactive_threshold": 3600 * 10**9}
    light = {"mem_storage": True, "num_replicas": 1}
    request = {"stream_name": stream, "config": config | ours | light}
    created = await jetstream.ask(link, f"CONSUMER.CREATE.{where}", request, _Consumer)
    try:
        yield name, created.num_pending
    finally:
        with anyio.move_on_after(1, shield=True), suppress(SwarmError):
            await link.request(f"$JS.API.CONSUMER.DELETE.{where}")


async def _pull(
    link: Link, stream: str, config: dict[str, Any], follow: bool
) -> AsyncGenerator["Msg", None]:
    """Raises `BrokerAway` as soon as a message may have gone missing."""
    arrived: asyncio.Queue[Msg] = asyncio.Queue(_BATCH + 1)
    received, next_is_large = 0, False
    async with (
        _consumer(link, stream, config) as (name, waiting),
        link.subscribed(f"_INBOX.{name}.*", arrived.put),
    ):
        api = f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{name}"
        for number in itertools.count():
            # Each pull has its own inbox, so that the end of one is not taken for the next one's.
            inbox, before, room = f"_INBOX.{name}.{number}", received, _PULL_BYTES
            limits = {"batch": 1} if next_is_large else {"batch": _BATCH, "max_bytes": room}
            await link.publish(
                api, encode(limits | {"expires": _PULL_SECONDS * 10**9}), reply=inbox
            )
            next_is_large = False
            # The broker does not say so when a pull's bytes are used up exactly.
            while received - before < limits["batch"] and room > 0:
                if not follow and received >= waiting:
                    return
                message = await _next(arrived)
                if message.reply and message.metadata.sequence.consumer == received + 1:
                    received, room = received + 1, room - _size_at_most(message)
                    yield message
                elif message.reply:
                    raise BrokerAway(_STOPPED)
                elif message.subject == inbox:
                    status = message.headers or {}
                    if status.get("Status") == "408":
                        waiting = received  # It has expired, so whatever else waited was evicted.
                    elif status.get("Description") in _PULL_IS_FULL:
                        next_is_large = received == before
                    else:
                        raise BrokerAway(_STOPPED)
                    break


async def _next(arrived: "asyncio.Queue[Msg]") -> "Msg":
    with anyio.move_on_after(_PULL_SECONDS + 2):
        return await arrived.get()
    raise BrokerAway(_STOPPED)


def _size_at_most(message: "Msg") -> int:
    """What the broker counts against a pull, with room for the framing of the headers."""
    headers = sum(
        len(f"{name}: {value}".encode()) + 8 for name, value in (message.headers or {}).items()
    )
    return len(message.subject) + len(message.reply) + len(message.data) + headers + 64
