"""The person's end of `attach`. `swarm_wire/agent_terminal.py` says how the two ends talk."""

import asyncio
import secrets
from contextlib import suppress
from typing import Protocol

import anyio
from msgspec.structs import replace

from swarm_controller.store import jetstream
from swarm_controller.store.directory import DirectoryReader
from swarm_host.lifetime import task_group
from swarm_wire import agent_signal, agent_terminal
from swarm_wire.agent_signal import Signal
from swarm_wire.agent_state import TurnState
from swarm_wire.agent_terminal import PATIENCE_SECONDS, POLL_SECONDS, FromAgent, Keys, Report
from swarm_wire.client.link import Link, Msg
from swarm_wire.codec import decode, encode
from swarm_wire.errors import SwarmError, Undecodable

_MAX_UNANSWERED = 8


class Terminal(Protocol):
    def keys(self, typed: bytes = b"") -> Keys:
        """With its size as it is now."""

    def on_waiting(self) -> None:
        """The agent is still in a turn."""

    async def show(self, output: bytes) -> None: ...

    async def typed(self) -> bytes:
        """Waits for keys. It returns with none if its size has changed, and may be cancelled."""


class _Typing:
    """Keeps what was typed until the agent says that it has it."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._lock = anyio.Lock()
        self._confirmed = 0
        self._rest = b""

    async def after(self, received: int) -> bytes:
        async with self._lock:
            self._rest = self._rest[max(received - self._confirmed, 0) :]
            self._confirmed = max(received, self._confirmed)
            self._rest = self._rest or await self._terminal.typed()
            return self._rest


async def attach(link: Link, reader: DirectoryReader, agent: str, terminal: Terminal) -> None:
    await jetstream.sync_clock(link)
    if (header := await reader.header(agent)).turn_state == TurnState.OFFLINE:
        raise SwarmError(f"{agent} is offline ({header.reason})", "start it first")
    name, requests = secrets.token_hex(12), asyncio.Queue[Msg](_MAX_UNANSWERED)
    typing = _Typing(terminal)

    async def reply(request: Msg, keys: Keys) -> None:
        with suppress(SwarmError):
            await link.publish(request.reply, encode(keys))

    async def give_keys(request: Msg, received: int) -> None:
        keys = terminal.keys()
        try:
            with anyio.move_on_after(POLL_SECONDS):
                keys = terminal.keys(await typing.after(received))
        except anyio.get_cancelled_exc_class():
            keys = replace(keys, leaving=True)
            raise
        finally:
            with anyio.CancelScope(shield=True):
                await reply(request, keys)

    async with link.subscribed(agent_terminal.subject(agent, name), requests.put):
        signal = Signal(agent_signal.ATTACH, terminal=name)
        await link.publish(agent_signal.subject(agent), encode(signal))
        async with task_group() as tasks:
            while True:
                request, told = await _next(agent, requests)
                if told.report is Report.WANTS_KEYS:
                    tasks.start_soon(give_keys, request, told.received)
                    continue
                if told.report is Report.WAITING:
                    terminal.on_waiting()
                elif told.output:
                    await terminal.show(told.output)
                await reply(request, terminal.keys())
                if told.report is Report.ENDED:
                    break
    if told.problem:
        raise SwarmError(told.problem)


async def _next(agent: str, requests: "asyncio.Queue[Msg]") -> tuple[Msg, FromAgent]:
    with anyio.move_on_after(PATIENCE_SECONDS):
        while True:
            request = await requests.get()
            with suppress(Undecodable):
                return request, decode(request.data, FromAgent)
    raise SwarmError(f"{agent} has said nothing for {PATIENCE_SECONDS} s", "see `status`")
