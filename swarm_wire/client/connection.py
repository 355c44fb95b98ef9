"""nats-py's client, with shorter ways in and out, and a close that always reports.

nats-py hands each message through a queue and a task in either direction, and gives each request a
random subject, two futures and a timer. Skipping those saves what our limits and events cost. It
takes private parts of the library, which is therefore held to the minor version that is tested.
"""

import asyncio
import itertools
import logging
import math
import re
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeAlias

import anyio
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

_log = logging.getLogger(__name__)

LOST = (nats.errors.Error, OSError)

_SMALL_BYTES = 2**16
_LULL_SECONDS = 0.001
_is_one_word = re.compile("[!-~]+").fullmatch
"""No blank or line break, with which a subject or a header could say something else."""

Listener: TypeAlias = Callable[[str, str, bytes, bytes | None], Awaitable[None]]
"""Gets a subject, a reply subject, a payload and unparsed headers. Nothing more is read until it
returns, so it may publish but must make no request."""


class Connection(Client):
    def __init__(self, inbox: str) -> None:
        super().__init__()
        self.lost = asyncio.Event()
        self._listeners: dict[int, Listener] = {}
        self._replies_to = f"{inbox}.{secrets.token_hex(6)}"
        self._numbers = itertools.count()
        self._unanswered: dict[str, tuple[asyncio.Future[Msg], float]] = {}
        self._loop = asyncio.get_running_loop()
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf
        self._will_write = False
        self._wrote_at = 0.0

    @property
    def clustered(self) -> bool:
        return "cluster" in self._server_info

    @property
    def was_greeted(self) -> bool:
        return bool(self._server_info)

    async def listen(self, subject: str, listener: Listener) -> Subscription:
        subscription = await self.subscribe(subject)
        self._listeners[subscription._id] = listener
        return subscription

    async def prepare(self) -> None:
        """Comes between `connect` and any `send` or `ask`."""
        wire: Any = self._transport
        # Python 3.12's own `writelines` raises TypeError on a connection that has been reset.
        wire.writelines = lambda parts: wire.write(b"".join(parts))
        await self.listen(f"{self._replies_to}.*", self._on_reply)

    async def send(
        self, subject: str, payload: bytes, reply: str = "", headers: dict[str, str] | None = None
    ) -> None:
        """As `publish`, which is left to refuse what is wrong and to wait for a slow socket."""
        words = "".join(
            (subject, reply, *headers, *headers.values()) if headers else (subject, reply)
        )
        if len(payload) > _SMALL_BYTES or not _is_one_word(words) or self._has_backlog():
            await self.publish(subject, payload, reply, headers)
            return
        if headers:
            lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
            block = f"NATS/1.0\r\n{lines}\r\n"
            head = f"HPUB {subject} {reply} {len(block)} {len(block) + len(payload)}\r\n{block}"
        else:
            head = f"PUB {subject} {reply} {len(payload)}\r\n"
        await self._send_command(b"".join((head.encode(), payload, b"\r\n")))
        if not self._will_write:
            self._write_soon()

    async def ask(
        self, subject: str, payload: bytes, seconds: float, headers: dict[str, str] | None = None
    ) -> Msg:
        """Raises as `request` does, and at once if the connection is lost."""
        loop, reply_to = self._loop, f"{self._replies_to}.{next(self._numbers)}"
        reply: asyncio.Future[Msg] = loop.create_future()
        deadline = loop.time() + seconds
        self._unanswered[reply_to] = reply, deadline
        if deadline < self._alarm_at:
            self._set_alarm(deadline)
        try:
            await self.send(subject, payload, reply_to, headers)
            return await reply
        finally:
            reply.cancel()  # If the publish failed, nobody will look at it.
            del self._unanswered[reply_to]

    async def hang_up(self) -> None:
        # nats-py trips over its own state when it closes a client that never connected.
        with anyio.move_on_after(1, shield=True), suppress(AssertionError, AttributeError, *LOST):
            await self.close()

    def _has_backlog(self) -> bool:
        stream = self._transport._io_writer  # type: ignore[union-attr]
        return not self.is_connected or stream.transport.get_write_buffer_size() > 0

    def _write_soon(self) -> None:
        """After a lull, at once. Otherwise with all else from this pass of the event loop."""
        if self._loop.time() - self._wrote_at > _LULL_SECONDS:
            self._write()
        else:
            self._will_write = True
            self._loop.call_soon(self._write)

    def _write(self) -> None:
        self._will_write, self._wrote_at = False, self._loop.time()
        if self._transport and self.is_connected and self._pending:
            self._transport.writelines(self._pending)
            self._pending, self._pending_data_size = [], 0

    def _set_alarm(self, at: float) -> None:
        """One timer serves all requests, nearly all of which are answered long before it is due."""
        if self._alarm:
            self._alarm.cancel()
        self._alarm = self._loop.call_at(at, self._time_out) if at < math.inf else None
        self._alarm_at = at

    def _time_out(self) -> None:
        now = self._loop.time()
        for reply, deadline in self._unanswered.values():
            if deadline <= now:
                _fail(reply, nats.errors.TimeoutError)
        coming = (deadline for _, deadline in self._unanswered.values() if deadline > now)
        self._set_alarm(min(coming, default=math.inf))

    async def _on_reply(self, subject: str, _: str, data: bytes, raw: bytes | None) -> None:
        reply, _deadline = self._unanswered.get(subject, (None, 0))
        if reply is None or reply.done():
            return
        headers = await self._process_headers(raw) if raw else None
        if headers and headers.get("Status") == "503":
            reply.set_exception(nats.errors.NoRespondersError())
        else:
            reply.set_result(Msg(self, subject, "", data, headers))

    async def _process_msg(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes
    ) -> None:
        if sid not in self._listeners or sid not in self._subs:
            return await super()._process_msg(sid, subject, reply, data, headers)
        try:
            return await self._listeners[sid](subject.decode(), reply.decode(), data, headers)
        except Exception as error:  # It would end all reading, and leave the connection open.
            _log.debug("dropped a message on %r: %r", subject, error)

    async def _close(self, status: int, do_cbs: bool = True) -> None:
        """nats-py writes out its buffer as it closes. On a reset connection that raises, and it
        then never reports that it has closed."""
        try:
            await super()._close(status, do_cbs)
        except OSError:
            if self._transport:
                self._transport.close()  # type: ignore[no-untyped-call]
        finally:
            self.lost.set()
            for reply, _ in self._unanswered.values():
                _fail(reply, nats.errors.ConnectionClosedError)


def _fail(reply: asyncio.Future[Msg], error: type[Exception]) -> None:
    if not reply.done():
        reply.set_exception(error())
