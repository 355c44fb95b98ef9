"""What agents were told to run on, its history, and waiting for it to take effect."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import anyio

from swarm_controller.store import buckets, jetstream
from swarm_controller.store.directory import DirectoryReader
from swarm_wire import agent_inference, agent_state
from swarm_wire.agent_inference import BUCKET, AgentInference, Effective
from swarm_wire.agent_state import Header, TurnState
from swarm_wire.client.link import Link
from swarm_wire.client.streams import Stored
from swarm_wire.codec import decode
from swarm_wire.errors import BrokerAway, SwarmError, Undecodable

_STARTING_SECONDS = 10


@dataclass(frozen=True)
class Change:
    """What an agent's key holds after a write."""

    agent: str
    inference: AgentInference
    revision: int


@dataclass(frozen=True)
class Settings:
    """What was requested of an agent, and what its last header said was in effect."""

    agent: str
    inference: AgentInference
    revision: int
    effective: Effective | None
    turn_state: str


@dataclass(frozen=True)
class Revision:
    revision: int
    at: datetime
    inference: dict[str, Any] | None
    """With any fields that this release does not know. None if it is no JSON object."""


class NotInEffect(SwarmError):
    """The setting is stored, but the agent's header does not show it yet."""


async def read_inference(link: Link, agent: str) -> Change:
    stored = await buckets.read(link, BUCKET, agent)
    try:
        inference = decode(buckets.value_of(stored), AgentInference)
    except Undecodable as error:
        raise Undecodable(f"the settings of {agent} do not decode ({error})", "set them") from None
    return Change(agent, inference, stored.seq if stored else 0)


async def inference_history(link: Link, agent: str) -> list[Revision]:
    revisions = []
    for stored in await kept_revisions(link, agent):
        inference = None
        with suppress(Undecodable):
            inference = decode(buckets.value_of(stored), dict[str, Any])
        revisions.append(Revision(stored.seq, stored.when, inference))
    return revisions


async def wait_in_effect(
    link: Link,
    reader: DirectoryReader,
    change: Change,
    timeout: float | None,
    on_wait: Callable[[Header], None] | None,
) -> Header:
    with suppress(BrokerAway):  # By the end of a change of many agents, most have it.
        if await _shows(link, header := await reader.header(change.agent), change):
            return header
    published = asyncio.Event()

    async def on_header(_: object) -> None:
        published.set()

    started = last_online = time.monotonic()
    header = Header(change.agent, TurnState.OFFLINE)
    await jetstream.sync_clock(link)
    async with link.subscribed(agent_state.stored_subject(change.agent), on_header):
        while True:
            published.clear()
            with suppress(BrokerAway):
                header = await reader.header(change.agent)
                if await _shows(link, header, change):
                    return header
                if on_wait:
                    on_wait(header)
            now = time.monotonic()
            if header.turn_state != TurnState.OFFLINE:
                last_online = now
            overdue = now >= (
                last_online + _STARTING_SECONDS if timeout is None else started + timeout
            )
            if overdue or who_chooses_its_model(header):
                raise NotInEffect(f"stored as revision {change.revision}, but {why_not(header)}")
            with anyio.move_on_after(0.5):
                await published.wait()


def why_not(header: Header) -> str:
    if title := who_chooses_its_model(header):
        return f"{header.agent} is {title}, which chooses its own model"
    if header.turn_state == TurnState.OFFLINE:
        return f"{header.agent} is offline; it applies when {header.agent} starts"
    if header.in_turn:
        return f"{header.agent} is mid-turn; it applies from the next turn"
    return f"{header.agent} has not read it yet ({header.settings_stale or header.turn_state})"


def who_chooses_its_model(header: Header) -> str | None:
    if header.model or not header.harness:
        return None
    from swarm_host.config.harnesses import HARNESSES  # Few commands need it, and it takes time.

    kind = HARNESSES.get(header.harness)
    return kind.title if kind and not kind.chooses_model else None


async def _shows(link: Link, header: Header, change: Change) -> bool:
    shown = header.revision or 0
    if header.turn_state == TurnState.OFFLINE or shown < change.revision:
        return False
    # A higher revision is a later change, unless it is from a bucket that has since been remade.
    return shown == change.revision or shown <= (await read_inference(link, change.agent)).revision


async def kept_revisions(link: Link, agent: str) -> list[Stored]:
    subject = agent_inference.key_subject(agent)
    return [stored async for stored in jetstream.walk(link, agent_inference.STREAM, subject)]
