"""Runs git."""

import os
import shutil
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import BinaryIO

import anyio
from anyio.abc import ByteReceiveStream, Process

from swarm_wire.errors import SwarmError

_SECONDS = 1800
_MAX_OUTPUT_BYTES = 64 * 2**20
_MAX_COMPLAINT_BYTES = 2000
# Not PATH, which may have a folder that an agent can write.
_SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"
_RUNS_NOTHING = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=", "-c", "gc.auto=0")
ON_ITS_OWN = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}


class GitFailed(SwarmError):
    pass


class TooMuchOutput(GitFailed):
    def __init__(self, start: bytes) -> None:
        super().__init__(f"git wrote more than {len(start)} bytes")
        self.start = start


@dataclass(frozen=True)
class Ran:
    code: int
    out: bytes
    complaint: str

    @property
    def line(self) -> str:
        return os.fsdecode(self.out).strip()


def find_git() -> str | None:
    of_nix = [one for one in os.get_exec_path() if one.startswith("/nix/store/")]
    return shutil.which("git", path=":".join([_SYSTEM_PATH, *of_nix]))


@cache
def _git() -> str:
    if program := find_git():
        return program
    raise GitFailed("git is not installed", "install git 2.38 or newer")


async def git(
    *arguments: object,
    stdin: bytes | BinaryIO = b"",
    stdout: BinaryIO | None = None,
    variables: Mapping[str, str] = ON_ITS_OWN,
    allowed: tuple[int, ...] = (0,),
    seconds: float = _SECONDS,
    max_bytes: int = _MAX_OUTPUT_BYTES,
) -> Ran:
    """Raises `GitFailed` unless its exit code is `allowed`. Cancelling ends it."""
    try:
        process = await anyio.open_process(
            [_git(), *_RUNS_NOTHING, *map(str, arguments)],
            stdin=(subprocess.PIPE if stdin else subprocess.DEVNULL)
            if isinstance(stdin, bytes)
            else stdin,
            stdout=stdout or subprocess.PIPE,
            cwd="/",
            env={**variables, "LC_ALL": "C"},
            start_new_session=True,  # So that nothing can ask for a password at the terminal.
        )
    except OSError as error:
        raise GitFailed(f"cannot run git: {error}") from None
    out, complaint = bytearray(), bytearray()
    try:
        with anyio.move_on_after(seconds):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_feed, process, stdin)
                tasks.start_soon(_keep_the_end, process.stderr, complaint)
                while process.stdout and len(out) <= max_bytes and (more := await _next(process)):
                    out += more
                if len(out) > max_bytes:
                    tasks.cancel_scope.cancel()
            if len(out) > max_bytes:
                raise TooMuchOutput(bytes(out[:max_bytes]))
            await process.wait()
        code = process.returncode
    finally:
        await _end(process)
    if code is None:
        raise GitFailed(f"git took more than {seconds:g} s")
    ran = Ran(code, bytes(out), " ".join(complaint.decode(errors="replace").split()))
    if code not in allowed:
        raise GitFailed(ran.complaint or f"git exited with {code}")
    return ran


async def _feed(process: Process, stdin: bytes | BinaryIO) -> None:
    if process.stdin and isinstance(stdin, bytes):
        with suppress(anyio.BrokenResourceError, ConnectionError):
            await process.stdin.send(stdin)
            await process.stdin.aclose()


async def _next(process: Process) -> bytes:
    assert process.stdout is not None
    return await anext(process.stdout, b"")


async def _keep_the_end(stream: ByteReceiveStream | None, kept: bytearray) -> None:
    assert stream is not None
    async for chunk in stream:
        kept += chunk
        del kept[:-_MAX_COMPLAINT_BYTES]


async def _end(process: Process) -> None:
    with anyio.CancelScope(shield=True):
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)  # On which git removes its lock files.
        await process.aclose()
