"""Collects events without ever making anyone wait, and stores them in batches."""

import asyncio
import secrets
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, Protocol

import anyio
from msgspec.structs import replace

from swarm_wire import agent_events
from swarm_wire.agent_events import MAX_RESULT_CHARS, MAX_TEXT_CHARS, Batch, Event, EventType
from swarm_wire.agent_mail import Ask, Content, Mail, Origin
from swarm_wire.client.background import in_background
from swarm_wire.client.link import Link
from swarm_wire.client.streams import store
from swarm_wire.codec import encodable, encode
from swarm_wire.errors import MailRefused, SwarmError

_MAX_WAITING = 10_000
_MAX_BATCH = 200
_MAX_BATCH_BYTES = 256 * 2**10
_GATHER_SECONDS = 0.05
_MAX_NAME_CHARS = 256
_SENTENCES = ("notice", "reason")


class WholeRecord(Protocol):
    """Where events also go, with their texts uncut."""

    def keep(self, event: Event) -> None: ...

    async def flush(self) -> None:
        """Returns once the broker has them all, or cannot take them."""


class EventLog:
    def __init__(self, link: Link, agent: str, whole: WholeRecord | None = None) -> None:
        self._link = link
        self._subject = agent_events.subject(agent)
        self._whole = whole
        self._waiting: deque[Event] = deque(maxlen=_MAX_WAITING)
        self._lost = 0
        self._unstored: tuple[str, bytes] | None = None
        self._added = asyncio.Event()

    def add(self, event: EventType, **fields: Any) -> None:
        """`fields` are those of `Event`."""
        self._append(Event(self._link.now(), event, **_fit_all(fields)))

    def add_mail(
        self,
        event: EventType,
        sender: str,
        to: str,
        content: Content,
        turn: str | None = None,
        **fields: Any,
    ) -> None:
        mode: str
        if isinstance(content, Mail):
            mode, hop, text = content.mode, content.hop, content.body
        elif isinstance(content, Ask):
            mode, hop, text = "ask", None, content.question
        else:
            mode, hop, text = "answer", None, content.text
        guest = isinstance(content, Mail) and content.origin is Origin.GUEST
        at, to = self._link.now(), _fit(to, _MAX_NAME_CHARS)
        entry = Event(at, event, turn, content.id, sender, to, mode, hop, text=text, guest=guest)
        self._append(replace(entry, **_fit_all(fields)) if fields else entry)

    def add_refusal(
        self, sender: str, to: str, content: Content, refusal: MailRefused, turn: str | None = None
    ) -> None:
        why = {"code": refusal.code, "text": refusal.advice}
        self.add_mail(EventType.REFUSED, sender, to, content, turn, **why)

    @contextmanager
    def logging_refusal(
        self, sender: str, to: str, content: Content, turn: str | None = None
    ) -> Iterator[None]:
        try:
            yield
        except MailRefused as refusal:
            self.add_refusal(sender, to, content, refusal, turn)
            raise

    async def run(self) -> None:
        while True:
            await self._added.wait()
            await anyio.sleep(_GATHER_SECONDS)
            if self._whole:  # Whoever sees an event then finds it there.
                with anyio.move_on_after(1):
                    await self._whole.flush()
            try:
                await self._store_batch()
                # Less than a batch gathers again, or steady mail would cost a write for each event.
                while len(self._waiting) >= _MAX_BATCH:
                    await self._store_batch()
            except SwarmError:
                await anyio.sleep(1)
            if not (self._waiting or self._unstored):
                self._added.clear()

    async def close(self) -> None:
        """Stores what is left, if the broker takes it within a moment."""
        with anyio.move_on_after(1, shield=True), suppress(SwarmError):
            while self._unstored or self._waiting:
                await self._store_batch()

    def _append(self, event: Event) -> None:
        self._lost += len(self._waiting) == _MAX_WAITING
        self._waiting.append(_short(event))
        if self._whole:
            self._whole.keep(event)
        self._added.set()

    async def _store_batch(self) -> None:
        # A retry sends the same batch under the same id, so nothing is logged twice.
        self._unstored = self._unstored or (secrets.token_hex(12), self._next_batch())
        batch_id, payload = self._unstored
        await store(self._link, self._subject, payload, {"Nats-Msg-Id": batch_id})
        self._unstored = None

    def _next_batch(self) -> bytes:
        events = [self._waiting.popleft() for _ in range(min(len(self._waiting), _MAX_BATCH))]
        if self._lost:
            text = f"{self._lost} events were lost while the broker took none"
            events.insert(0, Event(events[0].at, EventType.EVENTS_LOST, text=text))
            self._lost = 0
        count = len(events)
        while len(payload := encode(Batch(events[:count]))) > _MAX_BATCH_BYTES and count > 1:
            count = max(count * _MAX_BATCH_BYTES // len(payload), 1)
        self._waiting.extendleft(reversed(events[count:]))
        return payload


@asynccontextmanager
async def kept_log(link: Link, agent: str) -> AsyncIterator[EventLog]:
    """A log that stores its events for as long as the block lasts."""
    events = EventLog(link, agent)
    try:
        async with in_background(events.run):
            yield events
    finally:
        await events.close()


def _fit_all(fields: dict[str, Any]) -> dict[str, Any]:
    """All but the text."""
    return {
        name: _fit(one, MAX_TEXT_CHARS if name in _SENTENCES else _MAX_NAME_CHARS)
        if isinstance(one, str) and name != "text"
        else one
        for name, one in fields.items()
    }


def _short(event: Event) -> Event:
    text = " ".join(filter(None, (event.notice, event.text))) if event.notice else event.text
    most = MAX_RESULT_CHARS + 1 if event.event == EventType.TOOL_RESULT else MAX_TEXT_CHARS
    short = text and _fit(text, most)
    return event if short is event.text else replace(event, text=short, notice=None)


def _fit(text: str, most: int) -> str:
    return encodable(text if len(text) <= most else text[: most - 1] + "…")
