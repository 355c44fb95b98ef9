"""How the controller reaches a swarm."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from swarm_host.layout import SwarmDir
from swarm_wire import swarm_directory
from swarm_wire.client.background import in_background
from swarm_wire.client.dialer import Authority, Dialer
from swarm_wire.client.link import Link


@dataclass(frozen=True)
class Access:
    swarm: SwarmDir
    given_url: str | None
    key_file: Path
    system_key_file: Path
    ca: Authority | None = None

    @classmethod
    def find(
        cls,
        swarm_dir: str | os.PathLike[str] | None,
        url: str | None,
        key_file: str | os.PathLike[str] | None,
        ca: Authority | None = None,
    ) -> Self:
        """What is not given comes from the environment, and then from the swarm's directory."""
        swarm, variable = SwarmDir.find(swarm_dir), os.environ.get
        return cls(
            swarm,
            url or variable("SWARM_URL"),
            Path(key_file or variable("SWARM_KEY_FILE") or swarm.controller_key),
            Path(variable("SWARM_SYSTEM_KEY_FILE") or swarm.system_key),
            ca or variable("SWARM_CA"),
        )

    @classmethod
    def local(cls, swarm: SwarmDir) -> Self:
        """The directory's own broker, whatever the environment says."""
        return cls(swarm, None, swarm.controller_key, swarm.system_key)

    def url(self) -> str:
        return self.given_url.strip() if self.given_url else self.swarm.url()

    def link(self, *, system: bool = False) -> Link:
        """One that is not connected yet."""
        self.url()  # Where no swarm was ever started, say that, and not that a key is missing.
        key_file = self.system_key_file if system else self.key_file
        dialer = Dialer(self.url, key_file, self.ca, self.swarm.ca_certificate)
        probe = None if system else f"$JS.API.STREAM.INFO.{swarm_directory.STREAM}"
        return Link(dialer, name="controller", inbox="_INBOX", probe=probe)

    @asynccontextmanager
    async def connect(self, *, system: bool = False) -> AsyncIterator[Link]:
        """Fails at once if the broker is away. After that, it outlives a restart of the broker."""
        link = self.link(system=system)
        await link.connect()
        try:
            async with in_background(link.keep):
                yield link
        finally:
            await link.close()
