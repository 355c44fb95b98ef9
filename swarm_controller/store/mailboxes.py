"""Makes each agent's mailbox match its limits, and never drops mail in doing so.

The broker applies a lower cap by deleting what is over it. So to lower one, the controller shuts
the mailbox for a moment, counts what it holds, and lowers the cap no further than that. The mailbox
is then *draining*, until a later pass finds it drained and lowers the cap the rest of the way.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from typing import Any

import anyio

from swarm_controller.store import buckets, jetstream
from swarm_controller.store.jetstream import StreamInfo
from swarm_wire import agent_control, agent_mail
from swarm_wire.agent_control import AgentControl
from swarm_wire.client.link import Link, NoResponders
from swarm_wire.client.streams import JetStreamError, store
from swarm_wire.codec import decode
from swarm_wire.errors import BrokerAway, SwarmError
from swarm_wire.stores import LEASE_SECONDS, LEASES, MAIL

_CAPS = ("max_msgs", "max_msgs_per_subject")
_OFF = -1
_SHUT = 1
"""A `max_msg_size` that no mail fits."""


def owner(stream: str) -> str | None:
    """The agent whose mailbox this stream is."""
    prefix = agent_mail.stream("")
    return stream.removeprefix(prefix) if stream.startswith(prefix) else None


def is_shut(info: StreamInfo) -> bool:
    return bool(info.config.get("max_msg_size") == _SHUT)


async def read_control(link: Link, key: str) -> AgentControl:
    stored = await buckets.read(link, agent_control.BUCKET, key)
    return decode(buckets.value_of(stored), AgentControl)


async def shape(link: Link, agent: str, listed: StreamInfo | None = None) -> bool:
    """Makes the mailbox, or mends it. Returns whether it is still draining.

    `listed` is the mailbox as you have just seen it.
    """
    stream, wanted = agent_mail.stream(agent), await _wanted(link, agent)
    if listed and listed.matches(wanted) and listed.state.consumer_count:
        return False
    info = await _count(link, stream)
    if info is None:
        await jetstream.create_stream(link, wanted)
    elif not info.matches(_no_lower_than_its_fill(wanted, info)):
        async with _lease(link, agent):
            wanted, info = await _update(link, agent)
    if info is None or info.state.consumer_count == 0:
        await _add_consumer(link, stream)
    return info is not None and _no_lower_than_its_fill(wanted, info) != wanted


async def uncap(link: Link, agent: str) -> None:
    """Until the next `shape`."""
    stream = agent_mail.stream(agent)
    off = {"name": stream, "discard_new_per_subject": False, **dict.fromkeys(_CAPS, _OFF)}
    async with _lease(link, agent):
        await jetstream.put_stream(link, off, await jetstream.stream_info(link, stream))


async def close(link: Link, agent: str) -> int:
    """Takes no more mail, but keeps what it has. Returns how much that is."""
    stream = agent_mail.stream(agent)
    closed = {"name": stream, "subjects": [f"closed-mailbox.{agent}"]}
    async with _lease(link, agent):
        if info := await jetstream.stream_info(link, stream):
            await jetstream.put_stream(link, closed, info)
    return await pending(link, agent)


async def pending(link: Link, agent: str) -> int:
    info = await jetstream.stream_info(link, agent_mail.stream(agent))
    return info.state.messages if info else 0


async def oldest_that_starts_a_turn(link: Link, agent: str) -> datetime | None:
    """When it was stored."""
    subject = agent_mail.subject(agent, "*", ">")
    async for stored in jetstream.walk(link, agent_mail.stream(agent), subject):
        if agent_mail.sender_and_kind(stored.subject)[1] != agent_mail.Kind.NOTE:
            return stored.at
    return None


async def _wanted(link: Link, agent: str) -> dict[str, Any]:
    control = await read_control(link, agent)
    # A batch waits on the broker's disk before the caps see it, so it is allowed only where of use.
    takes_bursts = not (link.clustered or 0 < control.max_inflight_per_pair < agent_mail.MIN_BATCH)
    has_batches = link.server_is_at_least(*agent_mail.BATCHES_FROM)
    return MAIL.config(agent) | {
        "max_msgs": control.max_pending or _OFF,
        "max_msgs_per_subject": control.max_inflight_per_pair or _OFF,
        "discard_new_per_subject": control.max_inflight_per_pair > 0,
        **({"allow_atomic": takes_bursts} if has_batches else {}),
    }


async def _count(link: Link, stream: str) -> StreamInfo | None:
    return await jetstream.stream_info(link, stream, by_subject=True)


async def _update(link: Link, agent: str) -> tuple[dict[str, Any], StreamInfo | None]:
    """Tries through a restart of the broker, so as not to leave the mailbox shut."""
    stream = agent_mail.stream(agent)
    while True:
        try:
            wanted, info = await _wanted(link, agent), await _count(link, stream)
            if info and any(_lower(wanted[cap], info.config[cap]) for cap in _CAPS):
                await jetstream.put_stream(link, {"name": stream, "max_msg_size": _SHUT}, info)
                info = await _count(link, stream)
            await jetstream.put_stream(link, _no_lower_than_its_fill(wanted, info), info)
            return wanted, info
        except BrokerAway:
            await anyio.sleep(0.1)


def _lower(wanted: int, current: int) -> bool:
    return wanted != _OFF and (current == _OFF or wanted < current)


def _no_lower_than_its_fill(wanted: dict[str, Any], info: StreamInfo | None) -> dict[str, Any]:
    if info is None:
        return wanted
    fills = (info.state.messages, max((info.state.subjects or {}).values(), default=0))
    floors = zip(_CAPS, fills, strict=True)
    return wanted | {cap: fill for cap, fill in floors if _OFF < wanted[cap] < fill}


async def _add_consumer(link: Link, stream: str) -> None:
    config = {
        "durable_name": agent_mail.CONSUMER,
        "ack_policy": "explicit",
        "ack_wait": agent_mail.ACK_WAIT_SECONDS * 10**9,
        "max_ack_pending": agent_mail.MAX_UNACKED,
    }
    api = f"CONSUMER.CREATE.{stream}.{agent_mail.CONSUMER}"
    await jetstream.change(link, api, {"stream_name": stream, "config": config})


@asynccontextmanager
async def _lease(link: Link, agent: str) -> AsyncIterator[None]:
    """One controller at a time: another could open the mailbox between our count and our cap."""
    with anyio.move_on_after(LEASE_SECONDS + 5) as patience:
        while True:
            try:
                lease = await store(link, LEASES.subject(agent), b"", {})
                break
            except NoResponders:
                await jetstream.create_stream(link, LEASES.config())
            except JetStreamError as error:
                if not error.cap_met:  # The cap is one lease.
                    raise
                await anyio.sleep(0.02)
    if patience.cancelled_caught:
        raise SwarmError(f"another controller keeps changing the mailbox of {agent}", "try again")
    try:
        # Ctrl-C must not leave the mailbox shut, and the work must not outlast the lease.
        with anyio.move_on_after(LEASE_SECONDS / 2, shield=True) as work:
            yield
        if work.cancelled_caught:
            raise SwarmError(
                f"lost the broker, and the mailbox of {agent} may be shut", "run `apply`"
            )
    finally:
        with anyio.CancelScope(shield=True), suppress(SwarmError):
            await jetstream.delete_message(link, LEASES.name(), lease.seq)
