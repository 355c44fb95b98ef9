"""This process's terminal, passed through to a program elsewhere."""

import asyncio
import os
import re
import signal
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import anyio

from swarm_host.terminal import note
from swarm_wire.agent_terminal import MAX_BYTES, Keys

_IN, _OUT = 0, 1
# A program that is cut off leaves these on: hidden cursor, paste brackets, focus, mouse, key codes.
_PLAIN_AGAIN = (
    b"\x1b[0m\x1b[?25h\x1b[?2004l\x1b[?1004l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[<u"
)
_OTHER_SCREEN, _OWN_SCREEN = b"\x1b[?1049h", b"\x1b[?1049l"


class OwnTerminal:
    """Is a `Terminal`. Until the program has begun it is as it was, so that Ctrl-C leaves."""

    def __init__(self, agent: str) -> None:
        self._agent = agent
        self._waits = 0
        self._is_raw = self._is_on_other_screen = False
        self._stirred = asyncio.Event()
        self._typed = bytearray()

    @contextmanager
    def lent(self) -> Iterator[None]:
        loop, modes = asyncio.get_running_loop(), termios.tcgetattr(_IN)
        loop.add_signal_handler(signal.SIGWINCH, self._stirred.set)
        try:
            yield
        finally:
            loop.remove_signal_handler(signal.SIGWINCH)
            loop.remove_reader(_IN)
            with suppress(OSError, termios.error):  # It may have been closed.
                termios.tcsetattr(_IN, termios.TCSAFLUSH, modes)
                if self._is_raw:
                    os.write(_OUT, _OWN_SCREEN * self._is_on_other_screen + _PLAIN_AGAIN + b"\n")

    def keys(self, typed: bytes = b"") -> Keys:
        rows = columns = 0
        with suppress(termios.error):
            rows, columns = termios.tcgetwinsize(_OUT)
        term = os.environ.get("TERM", "")
        return Keys(
            columns or 80,
            rows or 24,
            term if re.fullmatch(r"[\w.+-]{1,64}", term) else "xterm",
            typed,
        )

    def on_waiting(self) -> None:
        self._waits += 1
        if self._waits == 3 and not self._is_raw:
            note(f"waiting: {self._agent} is in a turn; `interrupt` ends that, and Ctrl-C leaves")

    async def show(self, output: bytes) -> None:
        if not self._is_raw:
            self._is_raw = True
            tty.setraw(_IN, termios.TCSANOW)
            asyncio.get_running_loop().add_reader(_IN, self._read)
        entered, left = output.rfind(_OTHER_SCREEN), output.rfind(_OWN_SCREEN)
        self._is_on_other_screen = self._is_on_other_screen if entered == left else entered > left
        while output:
            output = output[await anyio.to_thread.run_sync(os.write, _OUT, output) :]

    async def typed(self) -> bytes:
        await self._stirred.wait()
        self._stirred.clear()
        typed, self._typed = bytes(self._typed), bytearray()
        if self._is_raw:
            asyncio.get_running_loop().add_reader(_IN, self._read)
        return typed

    def _read(self) -> None:
        """Once, until that has been taken."""
        asyncio.get_running_loop().remove_reader(_IN)
        with suppress(OSError):
            self._typed += os.read(_IN, MAX_BYTES)
        if self._typed:
            self._stirred.set()
