"""Reads the agents' events, and follows them through restarts of the broker."""

import asyncio
import secrets
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import anyio

from swarm_controller import jetstream
from swarm_wire import agent_events
from swarm_wire.agent_events import Batch, Event
from swarm_wire.client.link import Link
from swarm_wire.client.streams import Response
from swarm_wire.codec import decode, encode
from swarm_wire.errors import BrokerAway, Undecodable
from swarm_wire.names import OPERATOR

if TYPE_CHECKING:
    from nats.aio.msg import Msg

_BATCH = 64
_PULL_SECONDS = 2


@dataclass(frozen=True)
class LogEntry:
    agent: str
    """Who logged it: an agent, or `operator`."""
    event: Event


class _Consumer(Response, frozen=True):
    num_pending: int = 0


async def read(
    link: Link, agents: list[str] | None, since: timedelta, *, follow: bool
) -> AsyncGenerator[LogEntry, None]:
    await jetstream.stream_info(link, agent_events.STREAM)  # Sets the clock.
    cutoff = link.now() - min(since, timedelta(seconds=2 * agent_events.MAX_AGE_SECONDS))
    subjects = [agent_events.subject(name) for name in ([*agents, OPERATOR] if agents else ["*"])]
    start: dict[str, Any] = {"deliver_policy": "by_start_time", "opt_start_time": cutoff}
    while True:
        try:
            async for seq, message in _pull(link, start | {"filter_subjects": subjects}, follow):
                start = {"deliver_policy": "by_start_sequence", "opt_start_seq": seq + 1}
                agent = message.subject.partition(".")[2]
                for event in _events(message.data):
                    if agent != OPERATOR or not agents or event.to in agents:
                        yield LogEntry(agent, event)
            return
        except BrokerAway:
            if not (follow or link.connected):
                raise
            await anyio.sleep(0.25)


def _events(payload: bytes) -> list[Event]:
    with suppress(Undecodable):
        return decode(payload, Batch).events
    return []


async def _pull(
    link: Link, config: dict[str, Any], follow: bool
) -> AsyncGenerator[tuple[int, "Msg"], None]:
    """Raises `BrokerAway` as soon as a message may have gone missing."""
    name = secrets.token_hex(8)
    where, inbox = f"{agent_events.STREAM}.{name}", f"_INBOX.{name}"
    # The broker removes the consumer once nobody has pulled from it for a while.
    config |= {"name": name, "ack_policy": "none", "inactive_threshold": 30 * 10**9}
    request = {"stream_name": agent_events.STREAM, "config": config | {"mem_storage": True}}
    left = (await jetstream.ask(link, f"CONSUMER.CREATE.{where}", request, _Consumer)).num_pending
    arrived: asyncio.Queue[Msg] = asyncio.Queue(_BATCH + 1)
    pull = encode({"batch": _BATCH, "expires": _PULL_SECONDS * 10**9})
    expected = 1
    async with link.subscribed(inbox, arrived.put):
        while follow or expected <= left:
            await link.publish(f"$JS.API.CONSUMER.MSG.NEXT.{where}", pull, reply=inbox)
            for _ in range(_BATCH):
                with anyio.move_on_after(_PULL_SECONDS + 2) as silence:
                    message = await arrived.get()
                if silence.cancelled_caught:
                    raise BrokerAway("the broker stopped sending events")
                if not message.reply:
                    if (message.headers or {}).get("Status") != "408":
                        raise BrokerAway("the broker stopped sending events")
                    if not follow:  # The rest was evicted meanwhile.
                        return
                    break
                if message.metadata.sequence.consumer != expected:
                    raise BrokerAway("an event went missing")
                yield message.metadata.sequence.stream, message
                expected += 1
                if not follow and expected > left:
                    return
