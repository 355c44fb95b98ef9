"""A number that goes up when tasks may have changed. It reads none of them."""

import asyncio

import anyio

from swarm_wire import task_log
from swarm_wire.client.link import Link, Msg

_GATHER_SECONDS = 0.5
"""Each new number has every open page ask for its board again."""


class TaskNews:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._count = 0
        self._counted = asyncio.Event()

    @property
    def version(self) -> int:
        return self._count + self._link.connections  # News is lost between two connections.

    async def change_after(self, version: int) -> None:
        if self.version == version:
            await self._counted.wait()

    async def follow(self) -> None:
        heard = asyncio.Event()

        async def hear(_: Msg) -> None:
            heard.set()

        async with self._link.subscribed(task_log.NEWS, hear):
            while True:
                self._count += 1
                self._counted.set()
                self._counted = asyncio.Event()
                await anyio.sleep(_GATHER_SECONDS)
                await heard.wait()
                heard.clear()
