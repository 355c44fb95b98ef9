"""Keeps one child process running."""

import asyncio
import logging
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import anyio
from anyio.abc import Process
from anyio.streams.text import TextReceiveStream

from swarm_host import process_tree
from swarm_host.backoff import Restarts
from swarm_host.lifetime import task_group

_log = logging.getLogger(__name__)

_STOP_SECONDS = 15
_SIGNALS_APART_SECONDS = 0.2
"""Two that come closer together may arrive as one."""
_MAX_LINE_CHARS = 2000
_HUNG_UP = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream)


@dataclass(frozen=True)
class Grace:
    """For a child that finishes its work on one SIGTERM, and drops it on a second."""

    seconds: float
    hurry: anyio.Event


@dataclass
class Child:
    name: str
    command: list[str]
    environment: Mapping[str, str] | None = None
    relay: Callable[[str], bool] | None = None
    """Says which lines of its stderr to log. With None, it writes to ours itself."""
    grace: Grace | None = None
    last_lines: deque[str] = field(default_factory=lambda: deque(maxlen=5))
    exits: int = 0
    is_behind: bool = False
    """Whether it may still be acting on an earlier line than the last that it was told."""
    _process: Process | None = None
    _finishing: bool = False
    _line: bytes | None = None
    _has_news: asyncio.Event = field(default_factory=asyncio.Event)
    _scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    _stopped: anyio.Event = field(default_factory=anyio.Event)

    async def keep_running(self) -> None:
        """Restarts it, more slowly each time, until it is stopped or cancelled."""
        restarts = Restarts()
        try:
            with self._scope:
                while True:
                    started = time.monotonic()
                    how = await self._run_and_tell()
                    if self._finishing:
                        return
                    self.exits += 1
                    delay = restarts.delay(ran_seconds=time.monotonic() - started)
                    _log.warning("%s %s; starting it again in %.1f s", self.name, how, delay)
                    await anyio.sleep(delay)
        finally:
            self._stopped.set()

    def tell(self, line: bytes) -> None:
        """On its standard input, now and whenever it starts. It may miss all but the latest."""
        self._line, self.is_behind = line, self._process is not None
        self._has_news.set()

    def let_go(self) -> None:
        """Once it has exited, it is not started again."""
        self._finishing = True
        if self._process is None:
            self._scope.cancel()

    def cut_short(self) -> None:
        """With no grace period."""
        self.grace = self.grace and replace(self.grace, seconds=0)
        self._scope.cancel()

    async def stop(self) -> None:
        self._scope.cancel()
        await self._stopped.wait()

    async def _run_and_tell(self) -> str:
        try:
            code = await self._run_once()
        except OSError as error:  # Out of processes or files, say. The other children run on.
            self.last_lines.append(str(error))
            return f"could not be started ({error})"
        return f"was killed by signal {-code}" if code < 0 else f"exited with {code}"

    async def _run_once(self) -> int:
        # In a session of its own, so that Ctrl-C reaches only us and we stop things in order.
        self._process = process = await anyio.open_process(
            [*process_tree.exec_prefix(), *self.command],
            stdin=subprocess.DEVNULL if self._line is None else subprocess.PIPE,
            stdout=subprocess.DEVNULL if self._line is None else subprocess.PIPE,
            stderr=subprocess.PIPE if self.relay else None,
            env=self.environment,
            start_new_session=True,
        )
        try:
            async with task_group() as tasks:
                tasks.start_soon(self._keep_it_told, process)
                await self._relay_stderr(process)
                await process.wait()
            return await process.wait()
        finally:
            with anyio.CancelScope(shield=True):
                if self.grace:
                    await _let_finish(process, self.grace)
                await _end(process)
            self._process, self.is_behind = None, False

    async def _keep_it_told(self, process: Process) -> None:
        with suppress(OSError, *_HUNG_UP):
            while process.stdin and process.stdout:
                self._has_news.clear()
                await process.stdin.send(b"%s\n" % self._line)
                await process.stdout.receive()
                self.is_behind = self._has_news.is_set()
                await self._has_news.wait()

    async def _relay_stderr(self, process: Process) -> None:
        if process.stderr is None or self.relay is None:
            return
        rest = ""
        async for chunk in TextReceiveStream(process.stderr, errors="replace"):
            *lines, rest = (rest[:_MAX_LINE_CHARS] + chunk).split("\n")
            self.last_lines += lines
            for line in filter(self.relay, lines):
                _log.warning("%s: %s", self.name, line[:_MAX_LINE_CHARS])


async def _let_finish(process: Process, grace: Grace) -> None:
    with suppress(ProcessLookupError):
        process.terminate()
    with anyio.move_on_after(grace.seconds + _SIGNALS_APART_SECONDS) as waiting:

        async def cut_when_hurried() -> None:
            await anyio.sleep(_SIGNALS_APART_SECONDS)
            await grace.hurry.wait()
            waiting.cancel()

        async with task_group() as tasks:
            tasks.start_soon(cut_when_hurried)
            await process.wait()


async def _end(process: Process) -> None:
    for how in (signal.SIGTERM, signal.SIGKILL):
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.send_signal(how)
            with anyio.move_on_after(_STOP_SECONDS):
                await process.wait()
    await process.aclose()
