"""Finds a nats-server that is new enough."""

import logging
import os
import re
import shutil
import subprocess
from pathlib import Path

import anyio

from swarm_controller.broker import debian
from swarm_wire.errors import SwarmError

_log = logging.getLogger(__name__)

OLDEST = (2, 10)
_OLDEST_FOR_A_CLUSTER = (2, 11)
_HOW_TO_INSTALL = (
    "install one with `brew install nats-server` or `nix profile install nixpkgs#nats-server`, "
    "or take a release from https://github.com/nats-io/nats-server/releases"
)


async def find_nats_server(given: str | None = None) -> Path:
    """The one given, else one on PATH, else the cached copy, else one unpacked from Debian."""
    if given is not None:
        path = Path(shutil.which(given) or given).absolute()
        if not await is_usable(path):
            raise SwarmError(f"{given} is not a nats-server of 2.10 or newer; {_HOW_TO_INSTALL}")
        return path
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    cached = cache_home / "hive-swarm" / "nats-server"
    for candidate in [*(Path(folder, "nats-server") for folder in os.get_exec_path()), cached]:
        if await is_usable(candidate):
            return candidate.absolute()
    if not debian.is_debian():
        raise SwarmError(f"found no nats-server of 2.10 or newer; {_HOW_TO_INSTALL}")
    _log.warning("found no nats-server of 2.10 or newer; unpacking Debian's into %s", cached.parent)
    try:
        await debian.unpack_newest(cached, is_usable)
    except SwarmError as error:
        raise SwarmError(f"{error}; {_HOW_TO_INSTALL}") from None
    return cached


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
            f"with replicas, nats-server {version} can drop mail that is sent again after a "
            "refusal; upgrade every node, or set replicas = 1"
        )


def version_in(text: str) -> tuple[int, int]:
    found = re.search(r"(\d+)\.(\d+)", text)
    return (int(found[1]), int(found[2])) if found else (0, 0)
