"""Accepts a program's connections. What serves them is imported only when the first one comes."""

import logging
import socket

import anyio
from anyio.abc import SocketStream

from hive_agent.core.connections import attend_each
from hive_agent.core.imports import import_in_a_thread
from hive_agent.gateway.gateway import Session

_log = logging.getLogger(__name__)

_MAX_CONNECTIONS = 128


async def serve(session: Session, listener: socket.socket, forward_to: int | None = None) -> None:
    """With `forward_to`, each connection goes to that port of this machine."""

    async def attend(connection: socket.socket) -> None:
        await import_in_a_thread("hive_agent.gateway.routes")
        from hive_agent.gateway import routes

        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            async with await SocketStream.from_socket(connection) as stream:
                await routes.serve(session, stream, forward_to)
        except (OSError, ValueError, anyio.BrokenResourceError, anyio.EndOfStream):
            pass  # One end has left.
        except Exception:
            _log.exception("the gateway met an unexpected error")

    await attend_each(listener, attend, _MAX_CONNECTIONS)
