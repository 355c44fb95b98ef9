"""One agent's events, a page at a time, out of the stream that all agents share."""

from dataclasses import dataclass, replace
from datetime import datetime

from swarm_controller.store import jetstream
from swarm_controller.views.logs import events_in
from swarm_wire import agent_events
from swarm_wire.agent_events import STREAM, Event
from swarm_wire.client.link import Link
from swarm_wire.errors import InvalidInput

_PAGE_EVENTS = 200
_MAX_BATCHES = 256
_MAX_SPAN_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Transcript:
    events: list[Event]
    """Oldest first. A page holds whole batches, until it has 200 events."""
    before: int | None
    """Asks for the page before this one. None at the start of the history."""
    after: int
    """Asks for what comes after it, now or later."""
    epoch: datetime | None = None
    """When the broker began this history. `before` and `after` mean nothing in another."""


async def read(link: Link, agent: str, before: int | None, after: int | None) -> Transcript:
    if None not in (before, after) or not 0 <= (before or after or 0) < 2**63 - 1:
        raise InvalidInput("give either the `before` or the `after` of an earlier page")
    subject = agent_events.subject(agent)
    info = await jetstream.stream_info(link, STREAM) or jetstream.StreamInfo()
    if after is not None:
        page = await _forwards(link, subject, after)
    else:
        end = min(before or 2**63, info.state.last_seq + 1)
        page = await _backwards(link, subject, max(info.state.first_seq, 1), end)
    return replace(page, epoch=info.created)


async def _forwards(link: Link, subject: str, after: int) -> Transcript:
    events, last = list[Event](), after
    async for stored in jetstream.walk(link, STREAM, subject, after + 1):
        events, last = events + events_in(stored.data), stored.seq
        if len(events) >= _PAGE_EVENTS:
            break
    return Transcript(events, after + 1, last)


async def _backwards(link: Link, subject: str, first: int, end: int) -> Transcript:
    """The broker finds only a subject's *next* message. So this reads spans of the stream, each
    before the last and twice as wide, and narrows one in which the agent was too busy."""
    events, start, width = list[Event](), end, _MAX_BATCHES // 8
    while start > first:
        low = max(start - width, first)
        if (batches := await _span(link, subject, low, start)) is None:
            width = max(width // 4, 1)
            continue
        for seq in reversed(batches):
            events = events_in(batches[seq]) + events
            if len(events) >= _PAGE_EVENTS:
                return Transcript(events, seq, end - 1)
        start, width = low, width * 2
    return Transcript(events, None, end - 1)


async def _span(link: Link, subject: str, low: int, high: int) -> dict[int, bytes] | None:
    """None if there are too many, or they are too large."""
    batches, size = dict[int, bytes](), 0
    async for stored in jetstream.walk(link, STREAM, subject, low):
        if stored.seq >= high:
            break
        if len(batches) == _MAX_BATCHES or size > _MAX_SPAN_BYTES:
            return None
        batches[stored.seq], size = stored.data, size + len(stored.data)
    return batches
