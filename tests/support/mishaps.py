"""Mishaps at chosen points: of a controller between two writes, and of a hive's network."""

import asyncio
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

from swarm_controller import Controller
from swarm_controller.store.access import Access
from swarm_wire.client.event_log import kept_log


class Killed(BaseException):
    """Nothing in the product catches it, as nothing catches kill -9."""


class Doomed:
    """A controller that is killed, or frozen until `thaw` is set, in place of one of its writes."""

    def __init__(self, link, events, swarm):
        self.link, self.controller = link, Controller(link, events, swarm.dir)
        self.frozen, self.thaw = asyncio.Event(), asyncio.Event()
        self.writes_left, self.freezes_at = None, None
        self._request, link.request = link.request, self._intercept

    async def _intercept(self, subject, *arguments, **more):
        if not subject.startswith("$JS.API."):
            if self.freezes_at and subject.startswith(self.freezes_at):
                self.frozen.set()
                await self.thaw.wait()
            if self.writes_left == 0:
                raise Killed
            self.writes_left = self.writes_left and self.writes_left - 1
        return await self._request(subject, *arguments, **more)

    async def survives(self, writes, act):
        """Whether `act` needs no more than that many writes."""
        self.writes_left = writes
        try:
            await act(self.controller)
        except Killed:
            return False
        finally:
            self.writes_left = None
        return True


@asynccontextmanager
async def doomed(swarm):
    async with Access.local(swarm.dir).connect() as link, kept_log(link, "operator") as events:
        yield Doomed(link, events, swarm)


class Cable:
    """Between a hive and the broker. While it is cut, nothing passes and nothing is closed."""

    def __init__(self, url):
        self._broker, self.whole = urlsplit(url), asyncio.Event()
        self._pumps = set()
        self.whole.set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._attend, "127.0.0.1", 0)
        self.url = f"nats://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for pump in self._pumps:
            pump.cancel()
        await asyncio.gather(*self._pumps, return_exceptions=True)

    async def _attend(self, reader, writer):
        back, forth = await asyncio.open_connection(self._broker.hostname, self._broker.port)
        for ends in ((reader, forth), (back, writer)):
            self._pumps.add(asyncio.create_task(self._pump(*ends)))

    async def _pump(self, reader, writer):
        try:
            with suppress(OSError):
                while data := await reader.read(2**16):
                    await self.whole.wait()
                    writer.write(data)
        finally:
            writer.close()
