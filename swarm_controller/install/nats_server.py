"""Finds a nats-server that is new enough. On a fresh machine, the first call fetches one."""

import logging
import os
import shutil
from pathlib import Path

from swarm_controller.broker.binary import is_usable
from swarm_controller.install import debian
from swarm_wire.errors import SwarmError

_log = logging.getLogger(__name__)

_HOW_TO_INSTALL = (
    "install one with `brew install nats-server` or `nix profile install nixpkgs#nats-server`, "
    "or take a release from https://github.com/nats-io/nats-server/releases"
)


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "hive-swarm"


async def find_nats_server(given: str | None = None) -> Path:
    """The one given, else one on PATH, else the cached copy, else one unpacked from Debian."""
    if given is not None:
        path = Path(shutil.which(given) or given).absolute()
        if not await is_usable(path):
            raise SwarmError(f"{given} is not a nats-server of 2.10 or newer", _HOW_TO_INSTALL)
        return path
    cached = cache_dir() / "nats-server"
    for candidate in [*(Path(folder, "nats-server") for folder in os.get_exec_path()), cached]:
        if await is_usable(candidate):
            return candidate.absolute()
    if not debian.is_debian():
        raise SwarmError("found no nats-server of 2.10 or newer", _HOW_TO_INSTALL)
    _log.warning("found no nats-server of 2.10 or newer; unpacking Debian's into %s", cached.parent)
    try:
        await debian.unpack_newest(cached, is_usable)
    except SwarmError as error:
        raise SwarmError(error.problem, _HOW_TO_INSTALL) from None
    return cached
