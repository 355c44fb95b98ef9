"""The oldest nats-server that we support. `./run test` runs this module, which fetches it."""

import asyncio
import os
import sys
from pathlib import Path

from swarm_controller.broker import debian
from swarm_controller.broker.binary import OLDEST, version_in, version_of
from swarm_wire import SwarmError


def location():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "hive-swarm"
    return Path(os.environ.get("TEST_OLDEST_NATS_SERVER") or cache / "nats-server-2.10")


async def is_oldest(path):
    return version_in(await version_of(path)) == OLDEST


async def fetch():
    path = location()
    if not await is_oldest(path):
        if path.exists() or not debian.is_debian():
            raise SwarmError(f"{path} is not nats-server 2.10; name one in TEST_OLDEST_NATS_SERVER")
        await debian.unpack_newest(path, is_oldest, ["trixie", "noble"])
    return str(path)


if __name__ == "__main__":
    try:
        asyncio.run(fetch())
    except SwarmError as error:
        sys.exit(f"error: {error}")
