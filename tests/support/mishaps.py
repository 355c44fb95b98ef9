"""A controller that dies, or is held up, between two writes."""

import asyncio
from contextlib import asynccontextmanager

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
