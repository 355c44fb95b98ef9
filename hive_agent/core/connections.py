"""Accepts the connections of an agent's programs.

`loop.sock_accept` and anyio's Unix sockets are not used: each raises inside the loop if it is
cancelled just as its socket becomes ready, which happens when a program is ended.
"""

import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import anyio


def listen(folder: Path, name: str, backlog: int = 128) -> socket.socket:
    listener, descriptor = socket.socket(socket.AF_UNIX), os.open(folder, os.O_RDONLY)
    # The whole path may be too long to bind to.
    short = Path(f"/proc/self/fd/{descriptor}")
    try:
        listener.bind(str((short if short.exists() else folder) / name))
    finally:
        os.close(descriptor)
    listener.listen(backlog)
    return listener


async def accept(listener: socket.socket) -> socket.socket:
    listener.setblocking(False)
    while True:
        await anyio.wait_readable(listener)
        with suppress(BlockingIOError):
            connection, _ = listener.accept()
            connection.setblocking(False)
            return connection


async def attend_each(
    listener: socket.socket, attend: Callable[[socket.socket], Awaitable[None]], at_most: int
) -> None:
    """Further connections wait in the kernel's queue."""
    room = anyio.Semaphore(at_most)

    async def one(connection: socket.socket) -> None:
        try:
            with connection:
                await attend(connection)
        finally:
            room.release()

    async with anyio.create_task_group() as tasks:
        while True:
            await room.acquire()
            try:
                tasks.start_soon(one, await accept(listener))
            except OSError:  # Out of open files, say.
                room.release()
                await anyio.sleep(0.1)
