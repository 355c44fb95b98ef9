"""Standard output and error, written by a thread of their own.

A full pipe or a stopped terminal would otherwise stop the event loop, and the broker drops a client
that has stopped. Both streams share one queue, so that what is printed keeps its order.
"""

import io
import os
import select
import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, TextIO

_MAX_BYTES = 128 * 2**20
"""Beyond this, whoever prints waits for the reader. It holds a thousand agents' longest answers."""
_BACKED_UP_BYTES = 2**20
_JOINED_BYTES = 2**16
_FLUSH_SECONDS = 0.1
_STDOUT, _STDERR = 1, 2


class Output:
    def __init__(self) -> None:
        self._queue: deque[tuple[int, bytes]] = deque()
        self._bytes = 0
        self._changed = threading.Condition()
        self._writer = threading.Thread(target=self._write_forever, name="output", daemon=True)
        self._failure: OSError | None = None
        self.on_empty: Callable[[], None] = lambda: None
        """Called on the writer's thread."""

    @property
    def backed_up(self) -> bool:
        return self._bytes > _BACKED_UP_BYTES

    def in_place_of(self, stream: TextIO, encoding: str | None = None) -> TextIO:
        queued: Any = _Queued(self, stream.fileno())
        encoding = encoding or stream.encoding
        return io.TextIOWrapper(queued, encoding, stream.errors, write_through=True)

    def put(self, descriptor: int, data: bytes) -> None:
        if descriptor == _STDOUT:
            self.check()
        with self._changed:
            if self._writer.ident is None:
                self._writer.start()
            self._changed.wait_for(lambda: self._bytes < _MAX_BYTES)
            self._queue.append((descriptor, data))
            self._bytes += len(data)
            self._changed.notify_all()

    def wait_until_empty(self, seconds: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._bytes, seconds)

    @property
    def empty(self) -> bool:
        return not self._bytes

    def check(self) -> None:
        """Raises the `OSError` that a write to standard output has met."""
        if self._failure:
            raise self._failure

    def _write_forever(self) -> None:
        while True:
            descriptor, data = self._take()
            try:
                _write_all(descriptor, data)
            except OSError as error:
                if descriptor == _STDOUT:  # A diagnostic that nobody reads is no reason to stop.
                    self._failure = error
            with self._changed:
                self._bytes -= len(data)
                self._changed.notify_all()
            if self.empty:
                self.on_empty()

    def _take(self) -> tuple[int, bytes]:
        with self._changed:
            self._changed.wait_for(lambda: self._queue)
            descriptor, first = self._queue.popleft()
            data = bytearray(first)
            # Processes share a standard error, and only a short write is never cut into.
            most = _JOINED_BYTES if descriptor == _STDOUT else 0
            while self._queue and self._queue[0][0] == descriptor and len(data) < most:
                data += self._queue.popleft()[1]
            return descriptor, bytes(data)


class _Queued(io.RawIOBase):
    def __init__(self, output: Output, descriptor: int) -> None:
        self._output = output
        self._descriptor = descriptor

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def write(self, data: Any) -> int:
        self._output.put(self._descriptor, bytes(data))
        return len(data)

    def flush(self) -> None:
        """Long enough for a prompt to come after what was printed before it."""
        if not sys.is_finalizing():  # By then the writer is gone, perhaps with the lock.
            self._output.wait_until_empty(_FLUSH_SECONDS)


def replace_closed_streams() -> None:
    """With /dev/null. The next file or socket to be opened would otherwise take their number."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= _STDERR:
        os.set_inheritable(descriptor, True)
        name, mode = (("stdin", "r"), ("stdout", "w"), ("stderr", "w"))[descriptor]
        setattr(sys, name, os.fdopen(descriptor, mode, errors="backslashreplace", closefd=False))
    os.close(descriptor)


def _write_all(descriptor: int, data: bytes) -> None:
    left = memoryview(data)
    while left:
        try:
            left = left[os.write(descriptor, left) :]
        except BlockingIOError:  # Another program that has it has made it non-blocking.
            select.select([], [descriptor], [])
