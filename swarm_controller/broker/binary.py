"""Which versions of nats-server will do."""

import re
import subprocess
from pathlib import Path

import anyio

from swarm_wire.errors import SwarmError

OLDEST = (2, 10)
_OLDEST_FOR_A_CLUSTER = (2, 11)


async def is_usable(path: Path) -> bool:
    return version_in(await version_of(path)) >= OLDEST


async def version_of(path: Path) -> str:
    """Empty if it is no nats-server."""
    try:
        with anyio.fail_after(10):
            command = [str(path.absolute()), "--version"]
            ran = await anyio.run_process(command, stdin=subprocess.DEVNULL, check=False)
    except OSError:  # A time-out is one.
        return ""
    name, _, version = ran.stdout.decode(errors="replace").partition(": v")
    return version.strip() if name == "nats-server" else ""


def check_fit_for_cluster(version: str) -> None:
    if version_in(version) < _OLDEST_FOR_A_CLUSTER:
        raise SwarmError(
            f"with replicas, nats-server {version} can drop mail that is sent "
            "again after a refusal",
            "upgrade every node, or set replicas = 1",
        )


def version_in(text: str) -> tuple[int, int]:
    found = re.search(r"(\d+)\.(\d+)", text)
    return (int(found[1]), int(found[2])) if found else (0, 0)
