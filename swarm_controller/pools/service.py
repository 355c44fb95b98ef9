"""The loop that `up` and `serve` run: settles each pool whenever one of its agents has spent."""

import asyncio
import logging
import time
from contextlib import aclosing

import anyio

from swarm_controller.pools import settling
from swarm_controller.store import jetstream, pools
from swarm_controller.store.directory import DirectoryReader
from swarm_wire import agent_progress
from swarm_wire.client.link import Link, Msg
from swarm_wire.errors import BrokerAway, SwarmError

_log = logging.getLogger(__name__)

_LOOK_SECONDS = 1
_WHOLE_SECONDS = 60
"""Between two checks of every agent, in case something else has written to its key."""
_SOON_SECONDS = 0.25
_STORING_SECONDS = 0.02
"""We hear of an agent's spend before the broker has stored it."""


async def allot_forever(link: Link) -> None:
    said = None
    while True:
        try:
            if await pools.keys(link):
                await _Allotter(link).run()
        except BrokerAway:
            pass
        except SwarmError as error:
            if said != (said := str(error)):
                _log.warning("shared budgets are not being handed out: %s", error)
        await anyio.sleep(_LOOK_SECONDS / 2)


class _Allotter:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._reader = DirectoryReader(link)
        self._heard = asyncio.Event()
        self._position = 0

    async def run(self) -> None:
        """While there are pools, and this connection lasts."""
        link, connection, known = self._link, self._link.connections, set[str]()
        end = time.monotonic() + _WHOLE_SECONDS

        async def hear(_: Msg) -> None:
            self._heard.set()

        async with link.subscribed(agent_progress.subject("*"), hear):
            while connection == link.connections and (keys := await pools.keys(link)):
                if time.monotonic() > end:
                    known, end = set(), time.monotonic() + _WHOLE_SECONDS
                started, is_busy = time.monotonic(), self._heard.is_set()
                self._heard.clear()
                have_spent = await self._who_has_spent(is_first=not known)
                for key in keys:
                    some = have_spent if key in known else None
                    if not await settling.settle(link, self._reader, key, some):
                        is_busy = True
                known, worked = set(keys), time.monotonic() - started
                with anyio.move_on_after(_SOON_SECONDS if is_busy else _LOOK_SECONDS):
                    await self._heard.wait()
                # However busy the swarm, this takes half of the time at most.
                await anyio.sleep(max(_STORING_SECONDS, min(worked, 1)))

    async def _who_has_spent(self, *, is_first: bool) -> set[str]:
        info = await jetstream.stream_info(self._link, agent_progress.STREAM)
        end, agents = info.state.last_seq if info else 0, set[str]()
        if end > self._position and not is_first:
            everyone = agent_progress.subject("*")
            later = jetstream.walk(self._link, agent_progress.STREAM, everyone, self._position + 1)
            async with aclosing(later):
                async for stored in later:
                    agents.add(stored.subject.partition(".")[2])
                    if stored.seq >= end:
                        break
        self._position = end
        return agents
