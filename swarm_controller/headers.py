"""Follows the agents' headers, and notices the heartbeat that does not come."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from datetime import datetime

import anyio

from swarm_controller import jetstream
from swarm_wire import agent_state
from swarm_wire.agent_state import Header, TurnState
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link, Msg
from swarm_wire.client.roster import Roster, read_header
from swarm_wire.client.streams import JetStreamError
from swarm_wire.errors import BrokerAway

_MAX_UNREAD = 10_000
_LOOK_SECONDS = 1.0


async def follow(link: Link, agents: list[str] | None) -> AsyncGenerator[Header, None]:
    """A reader that falls 10,000 headers behind skips to the last of each agent."""
    follower = _Follower(link, agents)
    async with link.subscribed(agent_state.stored_subject("*"), follower.hear):
        while True:
            with suppress(BrokerAway, JetStreamError):
                for header in await follower.look():
                    yield header
            next_look = time.monotonic() + _LOOK_SECONDS
            while (left := next_look - time.monotonic()) > 0:
                if heard := await follower.next_heard(left):
                    yield heard


class _Follower:
    def __init__(self, link: Link, agents: list[str] | None) -> None:
        self._link = link
        self._roster = Roster(link)
        self._agents = agents
        self._unread: asyncio.Queue[tuple[Header, datetime]] = asyncio.Queue(_MAX_UNREAD)
        self._last: dict[str, tuple[Header, datetime]] = {}
        self._complete_on: int | None = None
        """The connection on which no header has been missed."""

    async def hear(self, message: Msg) -> None:
        agent, stamp = message.subject.partition(".")[2], (message.headers or {})["Nats-Time-Stamp"]
        if self._unread.full():
            self._complete_on = None
        elif self._agents is None or agent in self._agents:
            header = read_header(agent, message.data)
            self._unread.put_nowait((header, datetime.fromisoformat(stamp)))

    async def next_heard(self, seconds: float) -> Header | None:
        with anyio.move_on_after(seconds):
            return self._keep(*await self._unread.get())
        return None

    async def look(self) -> list[Header]:
        """Fetches the header of each agent that is new, or has been silent for too long."""
        connection = self._link.connections
        await jetstream.stream_info(self._link, agent_state.STREAM)  # Sets the clock.
        names = self._agents or (await self._roster.directory()).agents
        self._last = {name: self._last[name] for name in names if name in self._last}
        due = [name for name in names if connection != self._complete_on or self._overdue(name)]
        fetched = await fan_out(self._roster.last_header, due)
        self._complete_on = connection
        return list(filter(None, (self._keep(*one) for one in fetched)))

    def _overdue(self, agent: str) -> bool:
        if agent not in self._last:
            return True
        header, stored_at = self._last[agent]
        return header.as_of(self._link.now(), stored_at) is not header

    def _keep(self, header: Header, stored_at: datetime) -> Header | None:
        """None if it is no news."""
        header = header.as_of(self._link.now(), stored_at)
        if last := self._last.get(header.agent):
            gone_quiet = header.turn_state == TurnState.OFFLINE != last[0].turn_state
            if stored_at <= last[1] and not (gone_quiet and self._overdue(header.agent)):
                return None
        self._last[header.agent] = header, stored_at
        return header
