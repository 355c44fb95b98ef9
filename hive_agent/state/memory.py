"""Keeps the agent's conversation in the broker, and takes it from there when that one is newer.

The harness's own copy is the one that it works on, so a broker that is away stops no turn. A
`reset` is an empty memory, written to the broker and then taken from it like any other.
"""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

import anyio
from msgspec.structs import replace

from hive_agent.core.journal import Journal
from hive_agent.core.memory import Glance, Memory
from hive_agent.state.alerts import Alerts
from hive_agent.state.incidents import Incidents
from hive_agent.state.settings import LiveSettings
from hive_agent.state.stored_memory import StoredMemory
from swarm_wire import agent_memory
from swarm_wire.agent_events import EventType
from swarm_wire.agent_memory import Head, Unfinished
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.link import Link
from swarm_wire.client.streams import JetStreamError
from swarm_wire.codec import Payload
from swarm_wire.errors import BrokerAway, SwarmError, Undecodable

_LOOK_SECONDS = 0.2
_RETRY_SECONDS = 1
_FAILURES_FOR_AN_ALERT = 3
_PAUSES_FOR_A_REPLICA = (0.1, 1, None)


class Place(Payload, frozen=True):
    """What this hive's copy descends from."""

    writer: str
    version: int = 0
    reset_at: datetime | None = None
    unfinished: Unfinished = Unfinished()


def is_ahead(head: Head, place: Place) -> bool:
    """A hive may have died between its own write and its note of that."""
    is_own = (head.writer, head.after) == (place.writer, place.version)
    return head.version > place.version and not is_own


@dataclass
class MemoryKeeper:
    link: Link
    journal: Journal
    events: EventLog
    settings: LiveSettings
    alerts: Alerts
    incidents: Incidents
    stored: StoredMemory
    memory: Memory | None
    """None if the harness keeps no conversation."""

    def __post_init__(self) -> None:
        self._name = f"memory:{self.stored.harness}"
        self._place = self.journal.load(self._name, Place) or Place(secrets.token_hex(8))
        self._caught_up = False
        self._saved: Glance | None = None
        self._unusable = 0
        """A version that could not be taken."""
        self._in_use = False
        self._failures = 0
        self._next_try = asyncio.Event()
        self._lock = anyio.Lock(fast_acquire=True)
        self._stirred = asyncio.Event()
        self.link.on_connect(self.fall_behind)

    @property
    def reset_is_due(self) -> bool:
        asked, done = self.settings.control.reset_at, self._reset_at
        return bool(self.memory and asked and not (done and asked <= done))

    @property
    def unfinished(self) -> Unfinished:
        return self._place.unfinished

    def set_unfinished(self, unfinished: Unfinished) -> None:
        if self.memory and unfinished != self.unfinished:
            self._saved = None
            self._stirred.set()
            self._move_to(replace(self._place, unfinished=unfinished))

    def fall_behind(self) -> None:
        self._caught_up, self._saved = False, None
        self._stirred.set()

    async def prepare(self) -> bool:
        """Before a turn or an ask. Returns whether the harness now has the latest conversation."""
        if self.memory is None:
            return True
        try:
            async with self._lock:
                if self._in_use:
                    return True
                await self._catch_up()
                if self.reset_is_due:
                    await self._reset()
                if self._is_needed(self.memory):
                    await self._adopt(self.memory)
        except (BrokerAway, JetStreamError, OSError) as error:
            self._caught_up = False
            self._failures += 1
            if self._failures >= _FAILURES_FOR_AN_ALERT:
                self._alert("memory", "cannot fetch its conversation, and so takes no turn", error)
            await anyio.sleep(_RETRY_SECONDS)
            return False
        self.alerts.set("memory")
        return True

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._in_use = True
        self._stirred.set()
        try:
            yield
        finally:
            self._in_use = False
            self._stirred.set()

    async def saved_within(self, seconds: float) -> None:
        """It does not wait for a broker that is away, or that refuses."""
        if self.memory and self.link.connected and not self._failures:
            self._stirred.set()
            with anyio.move_on_after(seconds):
                await self._next_try.wait()

    async def save_forever(self) -> None:
        while self.memory:
            retry = _RETRY_SECONDS if self._failures and self.link.connected else None
            with anyio.move_on_after(retry or (_LOOK_SECONDS if self._in_use else None)):
                await self._stirred.wait()
            self._stirred.clear()
            this_try, self._next_try = self._next_try, asyncio.Event()
            try:
                async with self._lock:
                    await self._save(self.memory)
                self._failures = 0
                self.alerts.set("saving memory")
            except (OSError, SwarmError) as error:
                self._caught_up = False
                self._failures += 1
                if self._failures >= _FAILURES_FOR_AN_ALERT:
                    self._alert("saving memory", "would lose its conversation in a move", error)
            this_try.set()

    @property
    def _reset_at(self) -> datetime | None:
        return max(filter(None, (self._place.reset_at, self.stored.head.reset_at)), default=None)

    @property
    def _next_version(self) -> int:
        now = round(self.link.now().timestamp() * 10**6)
        return max(now, self.stored.head.version + 1, self._place.version + 1)

    async def _catch_up(self) -> None:
        if not self._caught_up:
            self._caught_up = True  # First, since it may fall behind again meanwhile.
            try:
                await self.stored.read_head()
            except BaseException:
                self._caught_up = False
                raise

    async def _save(self, memory: Memory) -> None:
        while memory.glance() not in (None, self._saved):
            await self._catch_up()
            if is_ahead(self.stored.head, self._place) or (glance := memory.glance()) is None:
                return
            if glance.size > agent_memory.MAX_BYTES:
                raise SwarmError(f"that is larger than {agent_memory.MAX_BYTES // 2**20} MiB")
            head = await self.stored.head_for(memory, glance)
            # Otherwise the harness has rewritten it meanwhile.
            if (now := memory.glance()) and now.edition == glance.edition:
                await self._publish(replace(head, unfinished=self.unfinished), glance)
                return

    async def _publish(self, head: Head, glance: Glance) -> None:
        if head != self.stored.head:
            place = self._place
            lineage = {"writer": place.writer, "after": place.version, "reset_at": self._reset_at}
            head = replace(head, version=self._next_version, **lineage)
            await self.stored.write_head(head, glance.edition)
        self._saved = glance if head.unfinished == self.unfinished else None
        self._descend_from(head, self.unfinished)

    async def _reset(self) -> None:
        facts = {"version": self._next_version, "reset_at": self.settings.control.reset_at}
        await self.stored.write_head(replace(self.stored.emptied(), **facts), None)
        self.events.add(EventType.CONVERSATION_RESET, code="by_operator")

    def _is_needed(self, memory: Memory) -> bool:
        head = self.stored.head
        is_missing_here = bool(head.bookmark) and memory.glance() is None
        return head.version != self._unusable and (is_missing_here or is_ahead(head, self._place))

    async def _adopt(self, memory: Memory) -> None:
        for pause in _PAUSES_FOR_A_REPLICA:
            try:
                await memory.adopt(await self.stored.content(), self.stored.head.bookmark)
                break
            except Undecodable as error:
                if pause is None:
                    self._give_up(error)
                    break
            await anyio.sleep(pause)
            await self.stored.read_head()
        self._saved = None
        self._descend_from(self.stored.head, self.stored.head.unfinished)

    def _give_up(self, error: Undecodable) -> None:
        self._unusable = self.stored.head.version
        text = f"it goes on without its conversation in the broker: {error}"
        mend = "tell it what it needs to know, check the broker's disk, and run `dismiss`"
        self.incidents.report("memory", Alert(AlertCode.MEMORY_LOST, text, mend))

    def _descend_from(self, head: Head, unfinished: Unfinished) -> None:
        version = max(head.version, self._place.version)
        self._move_to(Place(self._place.writer, version, self._reset_at, unfinished))

    def _move_to(self, place: Place) -> None:
        if place != self._place:
            self._place = place
            with self.journal.unsynced():
                self.journal.save(self._name, place)

    def _alert(self, topic: str, what: str, error: Exception) -> None:
        if self.link.connected:
            mend = "run `doctor`, or if the conversation is too large, `reset`"
            self.alerts.set(topic, Alert(AlertCode.BROKER_REFUSES, f"it {what}: {error}", mend))
