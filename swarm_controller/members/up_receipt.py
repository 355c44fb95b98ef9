"""Lets `apply` wait until `up` has acted on it, so that later mail meets no agent's old table.

`up` holds a lock on the receipt for as long as it runs, and writes there what it last acted on.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio

from swarm_host.layout import SwarmDir
from swarm_host.locks import is_locked, locked_within

_WAIT_SECONDS = 10


def applied_version(swarm: SwarmDir) -> str:
    stat = swarm.applied_config.stat()
    return f"{stat.st_ino} {stat.st_mtime_ns}"


@asynccontextmanager
async def following(swarm: SwarmDir) -> AsyncIterator[Callable[[str], object]]:
    """Gives a function that confirms an `applied_version`."""
    receipt = _path(swarm)
    async with locked_within(_WAIT_SECONDS, receipt, f"another `up` is running for {swarm.root}"):
        yield receipt.write_text


async def wait(swarm: SwarmDir) -> list[str]:
    """Returns any warnings."""
    receipt, version = _path(swarm), applied_version(swarm)
    with anyio.move_on_after(_WAIT_SECONDS) as waiting, suppress(FileNotFoundError):
        while is_locked(receipt) and receipt.read_bytes() != version.encode():
            await anyio.sleep(0.01)
    late = "`up` has not yet acted on this change, so its agents may run as before; see its log"
    return [late] if waiting.cancelled_caught else []


def _path(swarm: SwarmDir) -> Path:
    return swarm.broker / "up.receipt"
