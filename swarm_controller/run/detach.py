"""`up --detach`: starts an ordinary `up` in a session of its own, and waits until it is ready."""

import os
import subprocess
import sys
from contextlib import suppress

import anyio
import msgspec

from swarm_controller.run import log_keeper
from swarm_controller.run.down import is_up
from swarm_host.files import hand_over, make_private_dir
from swarm_host.layout import SwarmDir
from swarm_wire.codec import decode, encode
from swarm_wire.errors import InvalidInput, SwarmError

_LAST_WORDS_SECONDS = 5


class Ready(msgspec.Struct, frozen=True):
    pid: int
    agents: list[str]
    warnings: list[str]


def report_ready(descriptor: int, agents: list[str], warnings: list[str]) -> None:
    """For the `up` that was started. It runs on even if nobody is listening any more."""
    with suppress(OSError), os.fdopen(descriptor, "wb") as pipe:
        pipe.write(encode(Ready(os.getpid(), agents, warnings)))


async def start_detached(swarm: SwarmDir, options: list[str]) -> Ready:
    """`options` are those of `up`. If this is cancelled, so is the start."""
    if is_up(swarm):
        raise SwarmError(f"`up` is already running for {swarm.root}", "`down` stops it")
    make_private_dir(swarm.up_log.parent)
    swarm.up_log.touch(0o600)
    hand_over(swarm.up_log)
    logged_before = swarm.up_log.stat().st_size
    # Not asyncio's processes, which it kills when its loop closes.
    keeper = subprocess.Popen(
        [sys.executable, "-I", "-S", log_keeper.__file__, swarm.up_log],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert keeper.stdin
    reading, writing = os.pipe()
    command = [sys.executable, "-P", "-m", "swarm_controller", "up", "--dir", str(swarm.root)]
    with os.fdopen(reading, "rb", buffering=0) as report:
        with keeper.stdin as log, os.fdopen(writing, "wb"):
            up = subprocess.Popen(
                [*command, *options, "--ready-fd", str(writing)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[writing],
                start_new_session=True,
            )
        try:
            await anyio.wait_readable(report)
        except anyio.get_cancelled_exc_class():
            up.terminate()
            up.wait()
            raise
        if said := report.read():
            return decode(said, Ready)
    code = up.wait()
    with suppress(subprocess.TimeoutExpired):
        keeper.wait(_LAST_WORDS_SECONDS)
    raise _failure(swarm, code, logged_before)


def _failure(swarm: SwarmDir, code: int, logged_before: int) -> SwarmError:
    log = swarm.up_log.read_bytes()
    lines = log[logged_before if len(log) >= logged_before else 0 :].decode(errors="replace")
    for line in reversed(lines.splitlines()):
        if line.startswith("error: "):
            return (InvalidInput if code == 2 else SwarmError)(line.removeprefix("error: "))
    how = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
    last = lines.strip().rpartition("\n")[2]
    problem = f"`up` {how} before it was ready: {last}".removesuffix(": ")
    return SwarmError(problem, f"see {swarm.up_log}")
