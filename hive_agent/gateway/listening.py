"""Accepts a program's connections. What serves them is imported only when the first one comes."""

import asyncio
import logging
import socket

import anyio
from anyio.abc import SocketStream

from hive_agent.core.imports import import_in_a_thread
from hive_agent.gateway.gateway import Session

_log = logging.getLogger(__name__)

_MAX_CONNECTIONS = 128
"""Further ones wait in the kernel's queue."""


async def serve(session: Session, listener: socket.socket, forward_to: int | None = None) -> None:
    """With `forward_to`, each connection goes to that port of this machine."""
    listener.setblocking(False)
    room, loop = anyio.Semaphore(_MAX_CONNECTIONS), asyncio.get_running_loop()

    async def attend(connection: socket.socket) -> None:
        from hive_agent.gateway import routes

        try:
            with connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                async with await SocketStream.from_socket(connection) as stream:
                    await routes.serve(session, stream, forward_to)
        except (OSError, ValueError, anyio.BrokenResourceError, anyio.EndOfStream):
            pass  # One end has left.
        except Exception:
            _log.exception("the gateway met an unexpected error")
        finally:
            room.release()

    async with anyio.create_task_group() as tasks:
        while True:
            await room.acquire()
            try:
                connection, _ = await loop.sock_accept(listener)
            except OSError:  # Out of open files, say.
                room.release()
                await anyio.sleep(0.1)
                continue
            await import_in_a_thread("hive_agent.gateway.routes")
            tasks.start_soon(attend, connection)
