"""Runs the project's check on commits, several at once, each in a fresh clone in a sandbox."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from anyio.abc import Process, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream

from swarm_controller.landing.mirror import Mirror
from swarm_host.checks import CLONE, Reply, Request, Verdict
from swarm_host.git.repository import remove_tree
from swarm_wire.codec import decode, encode
from swarm_wire.errors import SwarmError

_MAX_REPLY_BYTES = 2**20


class _Checker:
    """A `hive-agent check` in a folder of its own."""

    def __init__(self, mirror: Mirror, folder: Path) -> None:
        self._mirror = mirror
        self._folder = folder
        self._process: Process | None = None

    async def check(self, commit: str, request: Request) -> Verdict:
        try:
            self._process = process = self._process or await self._start()
            assert process.stdin is not None
            assert process.stdout is not None
            await self._mirror.repository.clone(commit, self._folder / CLONE, "check")
            await process.stdin.send(encode(request) + b"\n")
            lines = BufferedByteReceiveStream(process.stdout)
            reply = decode(await lines.receive_until(b"\n", _MAX_REPLY_BYTES), Reply)
        except BaseException as error:
            await self.close()
            if isinstance(error, anyio.IncompleteRead | anyio.BrokenResourceError | OSError):
                raise SwarmError("the process that runs its check has died") from None
            raise
        if reply.verdict is None:
            raise SwarmError(f"its check cannot be run: {reply.problem}", reply.mend)
        return reply.verdict

    async def remove_the_clone(self) -> None:
        with suppress(SwarmError):  # The next check will say so.
            await remove_tree(self._folder / CLONE)

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with anyio.CancelScope(shield=True):
                await process.aclose()  # The end of its input ends it.

    async def _start(self) -> Process:
        command = [sys.executable, "-P", "-m", "hive_agent", "check", str(self._folder)]
        command += ["--dir", str(self._mirror.swarm.root)]
        return await anyio.open_process(command, stderr=None, start_new_session=True)


@dataclass
class _Run:
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    result: Verdict | SwarmError | None = None
    ended_at: float = 0


@dataclass
class Checks:
    mirror: Mirror
    tasks: TaskGroup
    on_verdict: Callable[[], None]

    def __post_init__(self) -> None:
        folder, count = self.mirror.swarm.project(self.mirror.name), self.mirror.config.max_checks
        self._checkers = [_Checker(self.mirror, folder / f"check-{n}") for n in range(count)]
        self._free, self._slots = self._checkers[::-1], anyio.Semaphore(count)
        self.project = self.mirror.config.for_members({})
        self._runs: dict[str, _Run] = {}
        self._asked: set[str] = set()

    def verdict_on(self, commit: str) -> Verdict | None:
        """None while it is being checked, which this starts. Raises `SwarmError`."""
        if not (self.project.check or self.project.setup):
            return Verdict()
        self._asked.add(commit)
        if (run := self._runs.get(commit)) is None:
            self._runs[commit] = run = _Run()
            self.tasks.start_soon(self._run, commit, run)
        if isinstance(run.result, SwarmError):
            del self._runs[commit]
            raise run.result
        return run.result

    def forget_a_failure(self, commit: str, *, older_than: float = 0) -> None:
        run = self._runs.get(commit)
        has_failed = run and isinstance(run.result, Verdict) and run.result.failure
        if run and has_failed and time.monotonic() - run.ended_at >= older_than:
            del self._runs[commit]

    def drop_the_unasked(self) -> None:
        """Those that nobody has asked about since the last call."""
        for commit in self._runs.keys() - self._asked:
            self._runs.pop(commit).scope.cancel()
        self._asked = set()

    async def close(self) -> None:
        for checker in self._checkers:
            await checker.close()

    async def _run(self, commit: str, run: _Run) -> None:
        read_dirs = [*self.mirror.config.read_dirs, str(self.mirror.repository.path / "objects")]
        with run.scope:
            async with self._slots:
                checker = self._free.pop()
                try:
                    run.result = await checker.check(commit, Request(self.project, read_dirs))
                except SwarmError as error:
                    run.result = error
                finally:
                    run.ended_at = time.monotonic()
                    self.on_verdict()
                    with anyio.CancelScope(shield=True):
                        await checker.remove_the_clone()
                    self._free.append(checker)
