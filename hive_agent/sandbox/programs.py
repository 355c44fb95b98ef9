"""Runs one program to its end, in the agent's sandbox."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from anyio.abc import ByteReceiveStream, Process

from hive_agent.sandbox.launch import Launch
from hive_agent.sandbox.sandbox import SandboxRefuses
from swarm_host import process_tree
from swarm_host.lifetime import task_group

_LOOK_SECONDS = 1


@dataclass
class Output:
    """Keeps so many bytes of the start and of the end of what a program writes."""

    head_bytes: int = 0
    tail_bytes: int = 0
    left_out: int = 0
    written_at: float = field(default_factory=time.monotonic)
    _kept: bytearray = field(default_factory=bytearray)

    def add(self, chunk: bytes) -> None:
        self.written_at = time.monotonic()
        self._kept += chunk
        excess = max(len(self._kept) - self.head_bytes - self.tail_bytes, 0)
        del self._kept[self.head_bytes : self.head_bytes + excess]
        self.left_out += excess

    @property
    def kept(self) -> bytearray:
        return self._kept

    def text(self, gap: str = "") -> str:
        """`gap` stands for what was left out, if anything was."""
        head, tail = self._kept[: self.head_bytes], self._kept[self.head_bytes :]
        return (head + (gap.encode() if self.left_out else b"") + tail).decode(errors="replace")


async def run_program(
    launch: Launch,
    workdir: Path,
    stdout: Output,
    stderr: Output | None = None,
    *,
    stdin: str = "",
) -> int:
    """Returns its exit code, and closes `launch`. Nothing that it started outlives the call.

    With no `stderr`, that goes to `stdout`. Raises `OSError` or `SwarmError` if it cannot start.
    """
    guard = [] if launch.ends_with_its_parent else process_tree.tree_prefix(["*"])
    try:
        launch.begin_turn()
        process = await anyio.open_process(
            [*guard, *launch.command],
            cwd=workdir,
            env=launch.environment,
            stderr=subprocess.PIPE if stderr else subprocess.STDOUT,
            start_new_session=True,
        )
        code = await _attend(process, stdin, stdout, stderr, is_guarded=bool(guard))
    finally:
        await launch.close()
    complaint = (stderr or stdout).text().strip() if code else ""
    if complaint.startswith("bwrap: ") and not launch.entered:
        raise SandboxRefuses(f"its sandbox did not start: {complaint}", "mend that cause")
    return code


async def _attend(
    process: Process, stdin: str, stdout: Output, stderr: Output | None, *, is_guarded: bool
) -> int:
    try:
        async with task_group() as beside:
            if not is_guarded:
                beside.start_soon(_end_an_orphan, process)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_feed, process, stdin)
                for stream, output in ((process.stdout, stdout), (process.stderr, stderr)):
                    if stream and output:
                        tasks.start_soon(_collect, stream, output)
        return await process.wait()
    finally:
        with anyio.CancelScope(shield=True):
            with suppress(ProcessLookupError):
                if is_guarded:
                    process.terminate()  # Never SIGKILL: its guard must live to end the rest.
                elif process.returncode is None:
                    # While bubblewrap starts, its child does not yet die with it.
                    os.killpg(process.pid, signal.SIGKILL)
            await process.aclose()


async def _end_an_orphan(process: Process) -> None:
    """The child of a bubblewrap that is killed as it starts would keep the pipes open for ever."""
    while (process.returncode or 0) >= 0:  # `wait` waits for the pipes too.
        await anyio.sleep(_LOOK_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


async def _feed(process: Process, text: str) -> None:
    assert process.stdin is not None
    # A program need not read what it is given.
    with suppress(anyio.BrokenResourceError, ConnectionError):
        await process.stdin.send(text.encode())
        await process.stdin.aclose()


async def _collect(stream: ByteReceiveStream, output: Output) -> None:
    async for chunk in stream:
        output.add(chunk)
