"""One of our commands in a real terminal."""

import asyncio
import fcntl
import os
import re
import subprocess
import termios
from contextlib import contextmanager, suppress

from tests.support.programs import until
from tests.support.rig import BIN

_CODES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|[ -/]*[0-~])")


class Terminal:
    def __init__(self, rig, arguments):
        self.ours, theirs = os.openpty()
        termios.tcsetwinsize(self.ours, (40, 120))
        self.modes = termios.tcgetattr(self.ours)
        self.process = subprocess.Popen(
            [BIN / "swarm-controller", *arguments],
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            env=rig.environment | {"TERM": "xterm-256color"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)
        self.raw = b""
        asyncio.get_running_loop().add_reader(self.ours, self._read)

    def _read(self):
        try:
            self.raw += (new := os.read(self.ours, 2**16))
        except OSError:
            asyncio.get_running_loop().remove_reader(self.ours)
            return
        for _ in range(new.count(b"\x1b[6n")):  # It asks where the cursor is.
            self.type("\x1b[20;1R")

    @property
    def text(self):
        return _CODES.sub("", self.raw.decode(errors="replace"))

    def has(self, words):
        """A full-screen program moves the cursor in place of writing blanks."""
        return "".join(words.split()) in "".join(self.text.split())

    async def shows(self, words):
        try:
            await until(lambda: self.has(words))
        except AssertionError:
            raise AssertionError(f"{words!r} is not in: {self.text[-3000:]}") from None

    def type(self, keys):
        os.write(self.ours, keys.encode())

    async def enter(self, line):
        """Keys that come with their Enter would be taken for a paste."""
        self.raw = b""
        self.type(line)
        await self.shows(line)
        self.type("\r")

    async def ended(self):
        await until(lambda: self.process.poll() is not None)
        await asyncio.sleep(0.05)
        return self.process.returncode


@contextmanager
def in_a_terminal(rig, *arguments):
    terminal = Terminal(rig, arguments)
    try:
        yield terminal
    finally:
        asyncio.get_running_loop().remove_reader(terminal.ours)
        with suppress(ProcessLookupError):
            terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.ours)
