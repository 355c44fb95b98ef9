"""The controller's link to the broker."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from swarm_host.layout import SwarmDir
from swarm_wire.client.background import in_background
from swarm_wire.client.key_file import read_seed
from swarm_wire.client.link import Link


@asynccontextmanager
async def connected(swarm: SwarmDir, url: str | None, key_file: Path) -> AsyncIterator[Link]:
    """Fails at once if the broker is away. After that, it outlives a restart of the broker."""

    def address() -> str:
        return url.strip() if url else swarm.url()

    address()  # Where no swarm was ever started, that is the thing to say, not the missing key.
    link = Link(address, read_seed(key_file), name="controller", inbox="_INBOX")
    await link.connect()
    try:
        async with in_background(link.keep):
            yield link
    finally:
        await link.close()
