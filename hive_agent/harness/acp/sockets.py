"""The runtime's end of `relay.py`: the swarm's tools, and the judge of an agent's own."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream
from mcp.server.stdio import stdio_server

from hive_agent.core.connections import attend_each
from hive_agent.core.toolbox import Definition, ToolResult
from hive_agent.harness.acp.lines import Misspoke, lines_of
from hive_agent.harness.mcp_server import mcp_server

_MAX_CONNECTIONS = 32


class Stream(ByteReceiveStream):
    """Holds no more than its reader has asked for. To the MCP SDK it is a file to write."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    async def receive(self, max_bytes: int = 2**16) -> bytes:
        await anyio.wait_readable(self._connection)
        if not (chunk := self._connection.recv(max_bytes)):
            raise anyio.EndOfStream
        return chunk

    async def write(self, text: str) -> None:
        await asyncio.get_running_loop().sock_sendall(self._connection, text.encode())

    async def flush(self) -> None:
        """Nothing is buffered."""

    async def aclose(self) -> None:
        self._connection.close()


Attend = Callable[[Stream], Awaitable[None]]


async def serve(listener: socket.socket, attend: Attend) -> None:
    async def one(connection: socket.socket) -> None:
        try:
            await attend(Stream(connection))
        except* (Misspoke, OSError, anyio.BrokenResourceError, anyio.ClosedResourceError):
            pass  # Any program in the sandbox can connect, and only its own connection ends.

    with listener:
        await attend_each(listener, one, _MAX_CONNECTIONS)


async def serve_tools(
    offered: Sequence[Definition],
    call: Callable[[str, Mapping[str, Any], str], Awaitable[ToolResult]],
    stream: Stream,
) -> None:
    server = mcp_server(offered, call)
    as_files: Any = _texts(stream), stream
    async with stdio_server(*as_files) as (read, write):
        await server.run(read, write, server.create_initialization_options())


async def answer_once(answer: Callable[[Any], Awaitable[object]], stream: Stream) -> None:
    with suppress(ValueError, RecursionError):
        question = json.loads(await anext(lines_of(stream), b""))
        await stream.write(json.dumps(await answer(question)))


async def _texts(stream: Stream) -> AsyncIterator[str]:
    async for line in lines_of(stream):
        yield line.decode(errors="replace")
