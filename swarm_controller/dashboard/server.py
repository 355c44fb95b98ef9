"""uvicorn inside our own event loop, with no patience for a client that stalls."""

import asyncio
import logging
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import anyio
import h11
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

PATIENCE_SECONDS = 30.0
MAX_CONNECTIONS = 256


class _Connection(H11Protocol):
    """Is cut when its client takes too long to send a request, or to read what it was sent."""

    _cut: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        # Or a short body waits 40 ms for the client to acknowledge its headers.
        with suppress(OSError):
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._start_waiting()
        if len(self.connections) > MAX_CONNECTIONS:
            # The one that has waited longest, so that idlers cannot keep others out.
            ours = (one for one in self.connections if isinstance(one, _Connection))
            idlest = min(filter(_Connection._is_owed, ours), key=lambda one: one._waiting_since)
            self.connections.discard(idlest)
            idlest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._cut:
            self._cut.cancel()

    def on_response_complete(self) -> None:
        self._start_waiting()
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._start_waiting()

    def _start_waiting(self) -> None:
        if self._cut:
            self._cut.cancel()
        self._waiting_since = time.monotonic()
        self._cut = self.loop.call_later(PATIENCE_SECONDS, self._cut_if_owed)

    def _is_owed(self) -> bool:
        """Whether the next move is the client's."""
        sending = self.conn.their_state in (h11.IDLE, h11.SEND_BODY)
        return sending or self.flow.write_paused or self.transport.is_closing()

    def _cut_if_owed(self) -> None:
        if self._is_owed():
            self.transport.abort()


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # They are the process's, which has agents to stop first.


async def serve_forever(app: ASGIApp, listener: socket.socket) -> None:
    logging.getLogger("uvicorn.error").addFilter(_is_our_fault)
    config = uvicorn.Config(
        app,
        http=_Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # It would show the token of a login.
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        for connection in list(server.server_state.connections):
            connection.transport.abort()  # A stream never ends by itself.
        with anyio.CancelScope(shield=True):
            await serving


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A client's nonsense must not fill the log, and a request cut by our stopping is no news."""
    return bool(record.exc_info and isinstance(record.exc_info[1], Exception))
