"""JSON-RPC, a message to a line. The SDK's own reader skips junk, and takes a line of any size."""

import json
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream
from anyio.streams.buffered import BufferedByteReceiveStream

MAX_LINE_BYTES = 32 * 2**20
_MAX_OPEN_REQUESTS = 256


class Misspoke(Exception):
    """The other end has broken the protocol. The text follows its name in a sentence."""


async def lines_of(stream: ByteReceiveStream) -> AsyncIterator[bytes]:
    """Raises `Misspoke`."""
    buffered = BufferedByteReceiveStream(stream)
    try:
        while True:
            if line := (await buffered.receive_until(b"\n", MAX_LINE_BYTES)).strip():
                yield line
    except anyio.DelimiterNotFound:
        raise Misspoke(f"wrote a line of more than {MAX_LINE_BYTES // 2**20} MiB") from None
    except (anyio.IncompleteRead, anyio.ClosedResourceError, anyio.BrokenResourceError):
        return


class Lines:
    """Is the SDK's `Transport`."""

    def __init__(self, to_it: ByteSendStream, from_it: ByteReceiveStream) -> None:
        self._to_it = to_it
        self._lines = lines_of(from_it)
        self._writing = anyio.Lock(fast_acquire=True)
        self._open_requests = 0
        self.problem: str | None = None
        """Why nothing more is read, unless it has simply ended."""

    async def send(self, message: dict[str, Any]) -> None:
        # If it has died, the reader finds that out.
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError, OSError):
            async with self._writing:
                await self._to_it.send(f"{json.dumps(message)}\n".encode())
        self._open_requests -= "method" not in message

    async def receive(self) -> dict[str, Any] | None:
        try:
            await anyio.lowlevel.checkpoint()  # So that each is handled before the next is read.
            line = await anext(self._lines, None)
            return None if line is None else self._admit(line)
        except Misspoke as error:
            self.problem = str(error)
            return None

    async def close(self) -> None:
        """The streams are the process's."""

    def _admit(self, line: bytes) -> dict[str, Any]:
        message = parse(line)
        self._open_requests += {"method", "id"} <= message.keys()
        if self._open_requests > _MAX_OPEN_REQUESTS:
            raise Misspoke(f"has more than {_MAX_OPEN_REQUESTS} requests open")
        return message


def parse(line: bytes) -> dict[str, Any]:
    """Raises `Misspoke`."""
    with suppress(ValueError, RecursionError):
        match message := json.loads(line):
            case {"method": str()} | {"id": _, "result": _} | {"id": _, "error": dict()}:
                return dict(message)
    raise Misspoke(f"wrote what is not ACP: {line[:200].decode(errors='replace')!r}")
