"""Signals that are orders. The broker stores none, so the agent's header must confirm each."""

from collections.abc import Callable
from dataclasses import dataclass

import anyio

from swarm_controller.store import jetstream
from swarm_controller.store.counting import for_each
from swarm_controller.store.directory import DirectoryReader
from swarm_wire import agent_signal
from swarm_wire.agent_signal import Signal
from swarm_wire.agent_state import Header, TurnState
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.codec import encode

_CONFIRM_SECONDS = 20
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Interruption:
    agent: str
    needed: bool
    """Whether its header showed anything for the signal to act on."""
    confirmed: bool
    """False if it still did after 20 s."""
    turn_state: str


async def interrupt(link: Link, reader: DirectoryReader, agents: list[str]) -> list[Interruption]:
    def still_at_it(before: Header, now: Header) -> bool:
        same_turn = now.turn is not None and now.turn == before.turn
        return same_turn or bool(before.subagents and now.subagents)

    return await _order(link, reader, agents, agent_signal.INTERRUPT, still_at_it)


async def set_aside(link: Link, reader: DirectoryReader, agents: list[str]) -> list[Interruption]:
    def still_at_it(before: Header, now: Header) -> bool:
        spent = now.budget_usd is not None and (now.spend_today_usd or 0) >= now.budget_usd
        return now.turn_state == TurnState.PARKED and now.until == before.until and not spent

    return await _order(
        link, reader, agents, agent_signal.SET_ASIDE, still_at_it, only_if_needed=True
    )


async def _order(
    link: Link,
    reader: DirectoryReader,
    agents: list[str],
    signal: str,
    still_at_it: Callable[[Header, Header], bool],
    *,
    only_if_needed: bool = False,
) -> list[Interruption]:
    await jetstream.sync_clock(link)

    async def send(agent: str) -> Header:
        before = await reader.header(agent)
        # An interrupt is always sent, since a turn may have begun since that header.
        if not only_if_needed or still_at_it(before, before):
            await link.publish(agent_signal.subject(agent), encode(Signal(signal)))
        return before

    async def confirm(before: Header) -> Interruption:
        now = before
        while still_at_it(before, now) and anyio.current_time() < give_up:
            await anyio.sleep(_POLL_SECONDS)
            now = await reader.header(before.agent)
        needed, confirmed = still_at_it(before, before), not still_at_it(before, now)
        return Interruption(before.agent, needed, confirmed, now.turn_state)

    headers = await fan_out(send, agents)
    give_up = anyio.current_time() + _CONFIRM_SECONDS
    return await for_each("confirming", confirm, headers, at_once=len(headers))
