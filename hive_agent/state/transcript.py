"""The whole conversation: in the journal at once, and then in the broker, once and in order."""

import asyncio
import sqlite3
from contextlib import suppress
from dataclasses import dataclass

import anyio
from msgspec.structs import replace

from hive_agent.core.journal import Journal
from hive_agent.core.wakeup import Wakeup, wait_for_any
from hive_agent.state.alerts import Alerts
from hive_agent.state.progress import ProgressKeeper
from swarm_wire import agent_transcript
from swarm_wire.agent_events import Event, EventType
from swarm_wire.agent_transcript import MAX_SEGMENT_BYTES, MAX_TEXT_CHARS, Segment, digest
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.link import Link
from swarm_wire.client.streams import JetStreamError, direct_get, store
from swarm_wire.codec import encodable, encode
from swarm_wire.errors import BrokerAway

MAX_SPOOLED_BYTES = 256 * 2**20

_GATHER_SECONDS = 0.05
_RETRY_SECONDS = 1
_FAILURES_FOR_AN_ALERT = 3


@dataclass
class TranscriptKeeper:
    """Is the `WholeRecord` of the agent's events."""

    agent: str
    link: Link
    journal: Journal
    progress: ProgressKeeper
    alerts: Alerts

    def __post_init__(self) -> None:
        self._spooled = self.journal.spooled_bytes()
        self._lost = 0
        self._failures = 0
        self._stored: Segment | None = None
        """The broker's last, unless that has to be asked for."""
        self._added, self._tried = Wakeup(), Wakeup()
        self._awaited = asyncio.Event()
        self.progress.on_succession.append(self._forget)

    def keep(self, event: Event) -> None:
        if text := event.text:
            cut = max(len(text) - MAX_TEXT_CHARS, 0) or None
            event = replace(event, text=encodable(text[:MAX_TEXT_CHARS]), cut=cut)
        if self._spooled >= MAX_SPOOLED_BYTES:
            self._lost += 1
            return
        if self._lost:
            text, self._lost = f"{self._lost} events were lost while the broker took none", 0
            self.keep(Event(event.at, EventType.EVENTS_LOST, text=text))
        with suppress(sqlite3.Error):  # The next write that a turn depends on stops the agent.
            self.journal.spool(payload := encode(event))
            self._spooled += len(payload)
            self._added.notify()

    def hurry(self) -> None:
        self._awaited.set()

    async def flush(self) -> None:
        """Returns once the broker has it all, or cannot take it."""
        while self._spooled and not self._failures:
            self.hurry()
            await self._tried.wait()

    async def store_forever(self) -> None:
        while True:
            # Until it has caught up, the journal may be that of a removed agent of this name.
            while not (self._spooled and self.progress.caught_up):
                self._awaited.clear()
                await wait_for_any(self._added, self.progress.changed)
            with anyio.move_on_after(_GATHER_SECONDS):
                await self._awaited.wait()
            try:
                while self._spooled:
                    await self._store_some()
                    self._tell(None)
            except (BrokerAway, JetStreamError) as error:
                self._stored = None
                self._tell(error)
                await anyio.sleep(_RETRY_SECONDS)

    async def _store_some(self) -> None:
        if self._stored is None:
            self._stored = await self._catch_up()
        if not (waiting := self.journal.spooled(MAX_SEGMENT_BYTES)):
            self._spooled = 0
            return
        segments, count = agent_transcript.next_segments(waiting)
        begun = self._stored.part if self._stored.last == segments[0].last else 0
        for segment in segments[begun:]:
            once = {"Nats-Msg-Id": f"{segment.last}-{segment.part}"}
            await store(self.link, agent_transcript.subject(self.agent), encode(segment), once)
        self._let_go(waiting[:count])

    async def _catch_up(self) -> Segment:
        """The broker may have stored a segment whose receipt never came. Returns its last."""
        found = await direct_get(self.link, agent_transcript.direct_get_subject(self.agent))
        last = agent_transcript.segment_in(found.data if found else b"")
        waiting = self.journal.spooled(MAX_SEGMENT_BYTES)
        marks = list(map(digest, waiting))
        if last.part == last.parts and last.last in marks:
            self._let_go(waiting[: marks.index(last.last) + 1])
        return last

    def _let_go(self, events: list[Event]) -> None:
        self.journal.unspool(len(events))
        left = self._spooled - sum(len(encode(one)) for one in events)
        self._spooled = left if left > 0 else self.journal.spooled_bytes()

    def _forget(self) -> None:
        self.journal.unspool(-1)
        self._spooled = 0
        self._tried.notify()

    def _tell(self, error: Exception | None) -> None:
        self._failures = self._failures + 1 if error else 0
        lasts = self._failures >= _FAILURES_FOR_AN_ALERT and self.link.connected
        text = f"cannot store its transcript, which waits on its hive ({error})"
        alert = Alert(AlertCode.BROKER_REFUSES, text, "run `doctor`")
        self.alerts.set("transcript", alert if lasts else None)
        self._tried.notify()
