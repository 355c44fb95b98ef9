"""Reads the directory, and the header of each agent in it."""

import time
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from swarm_wire import agent_state, swarm_directory
from swarm_wire.agent_mail import RecipientState
from swarm_wire.agent_state import NEVER_RAN, Header, TurnState
from swarm_wire.client.link import Link, NoResponders
from swarm_wire.client.streams import Stored, direct_get
from swarm_wire.codec import decode
from swarm_wire.errors import BrokerAway, SwarmError, Undecodable
from swarm_wire.swarm_directory import Directory

_STATE_SECONDS = 1.0
_LONG_AGO = datetime.fromtimestamp(0, UTC)


class StoredHeader(NamedTuple):
    header: Header
    at: datetime
    seq: int


class NotSetUp(BrokerAway):
    def __init__(self) -> None:
        super().__init__("the broker holds no swarm yet", "run `swarm-controller apply`")


def read_header(agent: str, payload: bytes) -> Header:
    """`agent` is the name in the subject. The one in the payload could be anybody's."""
    try:
        return msgspec.structs.replace(decode(payload, Header), agent=agent)
    except Undecodable:
        return Header(agent, TurnState.OFFLINE, reason="its header cannot be read")


class DirectoryReader:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._states: dict[str, tuple[float, RecipientState]] = {}
        self._last_bytes = b""
        self.last_directory: Directory | None = None

    async def directory(self) -> Directory:
        stored = await self._stored_directory()
        if stored is None or stored.deleted:
            raise NotSetUp
        # Most readings find it unchanged, and a large swarm's takes long to decode.
        if self.last_directory is None or stored.data != self._last_bytes:
            self.last_directory, self._last_bytes = decode(stored.data, Directory), stored.data
            self._states.clear()
            self._link.allow_for(len(self.last_directory.agents))
        return self.last_directory

    async def header(self, agent: str) -> Header:
        """An agent with no header, or none lately, is offline."""
        last = await self.last_header(agent)
        return last.header.as_of(self._link.now(), last.at)

    async def last_header(self, agent: str) -> StoredHeader:
        try:
            stored = await direct_get(self._link, agent_state.direct_get_subject(agent))
        except NoResponders:
            return StoredHeader(read_header(agent, b""), _LONG_AGO, 0)
        if stored is None:
            return StoredHeader(Header(agent, TurnState.OFFLINE, reason=NEVER_RAN), _LONG_AGO, 0)
        return StoredHeader(read_header(agent, stored.data), stored.at, stored.seq)

    async def recipient_state(self, agent: str) -> RecipientState:
        """Rests on a header up to a second old, and never stands in the way of mail."""
        until, state = self._states.get(agent, (0.0, RecipientState.QUEUED))
        if time.monotonic() < until:
            return state
        try:
            header = await self.header(agent)
        except SwarmError:
            return RecipientState.QUEUED
        if header.turn_state == TurnState.DONE:
            state = RecipientState.WAKING_FINISHED
        else:
            state = RecipientState.RUNNING if header.in_turn else RecipientState.QUEUED
        self._states[agent] = (time.monotonic() + _STATE_SECONDS, state)
        return state

    async def _stored_directory(self) -> Stored | None:
        try:
            return await direct_get(self._link, swarm_directory.direct_get_subject())
        except NoResponders:
            if self._link.clustered:
                raise
            return None
