"""The newest nats-server, and the oldest that we support. `./run test` runs this to fetch them."""

import asyncio
import os
import sys
from pathlib import Path

from swarm_controller.broker.binary import OLDEST, version_in, version_of
from swarm_controller.install import debian
from swarm_controller.install.nats_server import cache_dir, find_nats_server
from swarm_wire import SwarmError


def oldest_location():
    return Path(os.environ.get("TEST_OLDEST_NATS_SERVER") or cache_dir() / "nats-server-2.10")


async def is_oldest(path):
    return version_in(await version_of(path)) == OLDEST


async def fetch_oldest():
    path = oldest_location()
    if not await is_oldest(path):
        if path.exists() or not debian.is_debian():
            raise SwarmError(f"{path} is not nats-server 2.10; name one in TEST_OLDEST_NATS_SERVER")
        await debian.unpack_newest(path, is_oldest, ["trixie", "noble"])


if __name__ == "__main__":
    try:
        asyncio.run(find_nats_server(os.environ.get("TEST_NATS_SERVER")))
        if not sys.argv[1:] or "--oldest" in sys.argv:
            asyncio.run(fetch_oldest())
    except SwarmError as error:
        sys.exit(f"error: {error}")
