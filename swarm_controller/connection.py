"""How the controller reaches a swarm."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from swarm_host.layout import SwarmDir
from swarm_wire.client.background import in_background
from swarm_wire.client.key_file import read_seed
from swarm_wire.client.link import Link


@dataclass(frozen=True)
class Access:
    swarm: SwarmDir
    given_url: str | None
    key_file: Path

    @classmethod
    def find(
        cls,
        swarm_dir: str | os.PathLike[str] | None,
        url: str | None,
        key_file: str | os.PathLike[str] | None,
    ) -> Self:
        """What is not given comes from the environment, and then from the swarm's directory."""
        swarm = SwarmDir.find(swarm_dir)
        key = key_file or os.environ.get("SWARM_KEY_FILE") or swarm.controller_key
        return cls(swarm, url or os.environ.get("SWARM_URL"), Path(key))

    @classmethod
    def local(cls, swarm: SwarmDir) -> Self:
        """The directory's own broker, whatever the environment says."""
        return cls(swarm, None, swarm.controller_key)

    def url(self) -> str:
        return self.given_url.strip() if self.given_url else self.swarm.url()

    def link(self, key_file: Path | None = None) -> Link:
        """One that is not connected yet."""
        self.url()  # Where no swarm was ever started, say that, and not that a key is missing.
        seed = read_seed(key_file or self.key_file)
        return Link(self.url, seed, name="controller", inbox="_INBOX")

    @asynccontextmanager
    async def connect(self, key_file: Path | None = None) -> AsyncIterator[Link]:
        """Fails at once if the broker is away. After that, it outlives a restart of the broker."""
        link = self.link(key_file)
        await link.connect()
        try:
            async with in_background(link.keep):
                yield link
        finally:
            await link.close()
