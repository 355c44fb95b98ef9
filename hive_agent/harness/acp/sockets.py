"""The runtime's end of `relay.py`: the swarm's tools, and the judge of an agent's own."""

import json
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import SocketListener, SocketStream
from mcp.server.stdio import stdio_server

from hive_agent.core.toolbox import Definition, ToolResult
from hive_agent.harness.acp.lines import Misspoke, lines_of
from hive_agent.harness.mcp_server import mcp_server

_MAX_CONNECTIONS = 32
"""Further ones wait in the kernel's queue."""

Attend = Callable[[SocketStream], Awaitable[None]]


def listen(folder: Path, name: str) -> socket.socket:
    listener, descriptor = socket.socket(socket.AF_UNIX), os.open(folder, os.O_RDONLY)
    # The whole path may be too long to bind to.
    short = Path(f"/proc/self/fd/{descriptor}")
    try:
        listener.bind(str((short if short.exists() else folder) / name))
    finally:
        os.close(descriptor)
    listener.listen()
    return listener


async def serve(listening: socket.socket, attend: Attend) -> None:
    room = anyio.Semaphore(_MAX_CONNECTIONS)

    async def one(stream: SocketStream) -> None:
        try:
            async with stream:
                await attend(stream)
        except* (Misspoke, OSError, anyio.BrokenResourceError, anyio.ClosedResourceError):
            pass  # Any program in the sandbox can connect, and only its own connection ends.
        finally:
            room.release()

    listener = await SocketListener.from_socket(listening)
    async with listener, anyio.create_task_group() as tasks:
        while True:
            await room.acquire()
            tasks.start_soon(one, await listener.accept())


async def serve_tools(
    offered: Sequence[Definition],
    call: Callable[[str, Mapping[str, Any], str], Awaitable[ToolResult]],
    stream: SocketStream,
) -> None:
    server = mcp_server(offered, call)
    as_files: Any = _texts(stream), _Writer(stream)
    async with stdio_server(*as_files) as (read, write):
        await server.run(read, write, server.create_initialization_options())


async def answer_once(answer: Callable[[Any], Awaitable[object]], stream: SocketStream) -> None:
    with suppress(ValueError, RecursionError):
        question = json.loads(await anext(lines_of(stream), b""))
        await stream.send(json.dumps(await answer(question)).encode())


async def _texts(stream: SocketStream) -> AsyncIterator[str]:
    async for line in lines_of(stream):
        yield line.decode(errors="replace")


class _Writer:
    def __init__(self, stream: SocketStream) -> None:
        self._stream = stream

    async def write(self, text: str) -> None:
        await self._stream.send(text.encode())

    async def flush(self) -> None:
        """Nothing is buffered."""
