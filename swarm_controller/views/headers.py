"""Follows the agents' headers, and notices the heartbeat that does not come."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from datetime import datetime

import anyio

from swarm_controller.store import jetstream
from swarm_controller.store.directory import DirectoryReader
from swarm_wire import agent_state
from swarm_wire.agent_state import Header, TurnState
from swarm_wire.client.directory import StoredHeader, read_header
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link, Msg
from swarm_wire.errors import SwarmError

_MAX_UNREAD = 10_000
_LOOK_SECONDS = 1.0
_OFFLINE_A_LOOK = 10
_OFFLINE = TurnState.OFFLINE


async def follow(link: Link, agents: list[str] | None) -> AsyncGenerator[Header, None]:
    """A reader that falls 10,000 headers behind skips to the last of each agent."""
    follower = _Follower(link, agents)
    async with link.subscribed(agent_state.stored_subject("*"), follower.hear):
        while True:
            with suppress(SwarmError):
                for header in await follower.look():
                    yield header
            next_look = time.monotonic() + _LOOK_SECONDS
            while (left := next_look - time.monotonic()) > 0:
                if heard := await follower.next_heard(left):
                    yield heard


class _Follower:
    def __init__(self, link: Link, agents: list[str] | None) -> None:
        self._link = link
        self._reader = DirectoryReader(link)
        self._agents = agents
        self._unread: asyncio.Queue[StoredHeader] = asyncio.Queue(_MAX_UNREAD)
        self._last: dict[str, StoredHeader] = {}
        self._complete_on: int | None = None
        """The connection on which no header has been missed."""

    async def hear(self, message: Msg) -> None:
        agent, told = message.subject.partition(".")[2], message.headers or {}
        if self._unread.full():
            self._complete_on = None
        elif self._agents is None or agent in self._agents:
            at, seq = datetime.fromisoformat(told["Nats-Time-Stamp"]), int(told["Nats-Sequence"])
            self._unread.put_nowait(StoredHeader(read_header(agent, message.data), at, seq))

    async def next_heard(self, seconds: float) -> Header | None:
        if not self._unread.empty():
            return self._keep(self._unread.get_nowait())
        with anyio.move_on_after(seconds):
            return self._keep(await self._unread.get())
        return None

    async def look(self) -> list[Header]:
        """Fetches the header of each agent that is new, or has been silent for too long."""
        connection = self._link.connections
        await jetstream.sync_clock(self._link)
        names = self._agents or (await self._reader.directory()).agents
        self._last = {name: self._last[name] for name in names if name in self._last}
        now, is_complete = self._link.now(), connection == self._complete_on
        due = [name for name in names if not is_complete or self._overdue(name, now)]
        # And of a few that are offline: such a name may since have been given to a new agent.
        offline = [name for name, one in self._last.items() if one.header.turn_state == _OFFLINE]
        due += random.sample(offline, min(len(offline), _OFFLINE_A_LOOK))
        fetched = await fan_out(self._reader.last_header, dict.fromkeys(due))
        self._complete_on = connection
        return list(filter(None, map(self._keep, fetched)))

    def _overdue(self, agent: str, now: datetime) -> bool:
        last = self._last.get(agent)
        return last is None or last.header.as_of(now, last.at) is not last.header

    def _keep(self, stored: StoredHeader) -> Header | None:
        """None if it is no news."""
        header = stored.header.as_of(now := self._link.now(), stored.at)
        if last := self._last.get(header.agent):
            newly_offline = header.turn_state == _OFFLINE and header != last.header
            no_longer_alive = last.header.turn_state == _OFFLINE or self._overdue(header.agent, now)
            # A clock can step back, and numbers start again in a new stream.
            is_later = stored.seq > last.seq or stored.at > last.at
            if not (is_later or (newly_offline and no_longer_alive)):
                return None
        self._last[header.agent] = stored._replace(header=header)
        return header
