"""The server's side of one HTTP/1.1 connection. Bodies pass through it in pieces."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

import anyio
import h11
from anyio.abc import ByteStream

from swarm_host.lifetime import task_group

Headers = list[tuple[bytes, bytes]]

_FOR_ONE_HOP = (
    *(b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te"),
    *(b"proxy-authenticate", b"trailer", b"transfer-encoding", b"upgrade", b"expect"),
)
_IDLE_SECONDS = 300
_MAX_DRAINED_BYTES = 64 * 2**20


def end_to_end(headers: Iterable[tuple[bytes, bytes]], *without: bytes) -> Headers:
    return [pair for pair in headers if pair[0].lower() not in (*_FOR_ONE_HOP, *without)]


class Client:
    def __init__(self, stream: ByteStream) -> None:
        self.stream = stream
        self._http = h11.Connection(h11.SERVER)
        self._body_read = anyio.Event()

    async def requests(self) -> AsyncIterator[h11.Request]:
        while True:
            event = None
            with anyio.move_on_after(_IDLE_SECONDS):
                event = await self._next()
            if not isinstance(event, h11.Request):
                return
            self._body_read = anyio.Event()
            yield event
            if (self._http.our_state, self._http.their_state) != (h11.DONE, h11.DONE):
                return
            self._http.start_next_cycle()

    async def body(self) -> AsyncIterator[bytes]:
        if self._http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        while self._http.their_state is h11.SEND_BODY:
            if isinstance(event := await self._next(), h11.Data):
                yield bytes(event.data)
        self._body_read.set()

    @property
    def has_been_answered(self) -> bool:
        return self._http.our_state is not h11.SEND_RESPONSE

    async def begin(self, status: int, headers: Headers, reason: bytes = b"") -> None:
        await self._send(h11.Response(status_code=status, headers=headers, reason=reason))

    async def write(self, chunk: bytes) -> None:
        await self._send(h11.Data(data=chunk))

    async def end(self) -> None:
        await self._send(h11.EndOfMessage())

    async def refuse(self, status: int, body: bytes, headers: Headers, reason: bytes = b"") -> None:
        drained = 0
        async for chunk in self.body():  # A client that is still sending would miss the answer.
            if (drained := drained + len(chunk)) > _MAX_DRAINED_BYTES:
                break
        await self.begin(status, [*headers, (b"content-length", b"%d" % len(body))], reason)
        with suppress(h11.LocalProtocolError):  # The answer to a HEAD has no body.
            await self.write(body)
            await self.end()

    async def become_a_tunnel(self) -> bytes:
        """Returns what the client has already sent for it."""
        async for _ in self.body():
            pass
        await self.begin(200, [], b"Connection established")
        return self._http.trailing_data[0]

    @asynccontextmanager
    async def until_it_leaves(self) -> AsyncIterator[None]:
        """Cancels the block if the client hangs up, which it would otherwise learn at a write."""

        async def watch() -> None:
            await self._body_read.wait()
            try:
                self._http.receive_data(await self.stream.receive())
            except (anyio.EndOfStream, anyio.BrokenResourceError):
                tasks.cancel_scope.cancel()

        async with task_group() as tasks:
            tasks.start_soon(watch)
            yield

    async def _next(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self.stream.receive())
        return event

    async def _send(self, event: h11.Event) -> None:
        if data := self._http.send(event):
            await self.stream.send(data)
