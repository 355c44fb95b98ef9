"""`hive-agent mcp`: one agent, for as long as an MCP client is on standard input and output."""

import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import anyio
from mcp.server.stdio import stdio_server

from hive_agent.agent import Agent
from hive_agent.core import prompts
from hive_agent.core.spec import Spec
from hive_agent.harness.mcp.harness import McpHarness
from hive_agent.harness.mcp_server import mcp_server
from hive_agent.process import open_agent
from hive_agent.tools.mcp_client import ClientTools
from swarm_host.lifetime import until_signalled
from swarm_wire.codec import Payload, decode
from swarm_wire.errors import SwarmError, Undecodable

_ROLE_SECONDS = 2
_MAX_LINE_BYTES = 16 * 2**20


class _Message(Payload, frozen=True):
    method: str = ""


async def serve(spec: Spec) -> None:
    with open_agent(replace(spec, kind=McpHarness.kind)) as agent:
        harness, stop = agent.harness, anyio.Event()
        assert isinstance(harness, McpHarness)

        def leave() -> None:
            harness.on_leave()
            stop.set()

        async def talk_to_the_client() -> None:
            role = await _role_of(agent)
            tools = ClientTools(
                harness, role, agent.toolbox, agent.link, agent.mailbox, agent.events,
                agent.settings, agent.holds,
            )  # fmt: skip
            instructions = prompts.mcp_instructions(spec.name, role)
            server = mcp_server(tools.definitions, tools.call, instructions)
            lines: Any = _noting_cancels(_lines(sys.stdin.fileno()), harness.on_cancel)
            try:
                async with stdio_server(lines) as (read, write):
                    await server.run(read, write, server.create_initialization_options())
            except* BrokenPipeError:
                pass  # The client has left.
            except* SwarmError as errors:
                raise errors.exceptions[0] from None
            leave()

        async def work() -> None:
            await agent.run(stop, talk_to_the_client)

        # Clients send signals in quick succession, and leaving takes only a moment.
        await until_signalled(work, first=leave, again=leave)


async def _role_of(agent: Agent) -> str:
    """The client reads it once, as it starts."""
    own, key = agent.spec.own_table, agent.settings.role_key
    if own is None or key is None or "prompt" in own:
        return agent.spec.config.prompt
    with anyio.move_on_after(_ROLE_SECONDS):
        while not agent.link.connected:
            await anyio.sleep(0.02)
        await agent.settings.read()
    return str(key.value.table.get("prompt", ""))


async def _noting_cancels(
    lines: AsyncIterator[str], note: Callable[[], None]
) -> AsyncIterator[str]:
    """The package drops the cancellation of a call that has been answered."""
    async for line in lines:
        with suppress(Undecodable):
            if decode(line, _Message).method == "notifications/cancelled":
                note()
        yield line


async def _lines(descriptor: int) -> AsyncIterator[str]:
    """The package's own reader waits in a thread, which would outlast a signal."""
    rest = b""
    while True:
        with suppress(PermissionError):  # A file cannot be waited for, and need not be.
            await anyio.wait_readable(descriptor)
        if not (chunk := os.read(descriptor, 2**16)):
            return
        *lines, rest = (rest + chunk).split(b"\n")
        if len(rest) > _MAX_LINE_BYTES:
            raise SwarmError("the MCP client sent a line of more than 16 MiB")
        for line in filter(bytes.strip, lines):
            yield line.decode(errors="replace")
