"""One agent's conversation, a page at a time or from some time on.

A member that keeps no transcript, such as a program on `AgentClient`, has its events in its place.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from swarm_controller.store import following, jetstream
from swarm_wire import agent_events, agent_transcript
from swarm_wire.agent_events import Event
from swarm_wire.agent_transcript import Joiner, segment_in
from swarm_wire.client.link import Link
from swarm_wire.errors import InvalidInput

_PAGE_EVENTS = 200
_PAGE_BYTES = 2 * 2**20
_MAX_SEGMENTS = 256
_MAX_SPAN_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Transcript:
    events: list[Event]
    """Oldest first, and each whole. A page ends once it has 200 events, or 2 MiB."""
    before: int | None
    """Asks for the page before this one. None at the start of the history."""
    after: int
    """Asks for what comes after it, now or later."""
    epoch: datetime | None = None
    """When the broker began this history. `before` and `after` mean nothing in another."""


@dataclass(frozen=True)
class _Source:
    link: Link
    stream: str
    subject: str
    end: int
    """The place of its last message."""


async def page(link: Link, agent: str, before: int | None, after: int | None) -> Transcript:
    if None not in (before, after) or not 0 <= (before or after or 0) < 2**63 - 1:
        raise InvalidInput("give either the `before` or the `after` of an earlier page")
    source = await _source(link, agent)
    info = await jetstream.stream_info(link, source.stream) or jetstream.StreamInfo()
    if after is not None:
        found = await _forwards(source, after)
    else:
        end = min(before or 2**63, source.end + 1)
        found = await _backwards(source, max(info.state.first_seq, 1), end)
    return replace(found, epoch=info.created)


async def read(
    link: Link, agent: str, since: timedelta, *, follow: bool
) -> AsyncGenerator[Event, None]:
    source, joiner = await _source(link, agent), Joiner()
    if source.stream != agent_transcript.STREAM and follow:  # Its first turn may be to come.
        async for event in read(link, agent, since, follow=False):
            yield event
        source = _Source(link, agent_transcript.STREAM, agent_transcript.subject(agent), 0)
    messages = following.read(link, source.stream, [source.subject], since, follow=follow)
    async with aclosing(messages):
        async for message in messages:
            for event in joiner.add(segment_in(message.data)):
                if message.is_due(event.at):
                    yield event


async def _source(link: Link, agent: str) -> _Source:
    for store in (agent_transcript, agent_events):
        stream, subject = store.STREAM, store.subject(agent)
        if last := await jetstream.get(link, stream, last_by_subj=subject):
            return _Source(link, stream, subject, last.seq)
    return _Source(link, agent_transcript.STREAM, agent_transcript.subject(agent), 0)


async def _forwards(source: _Source, after: int) -> Transcript:
    events, last, size, joiner = list[Event](), after, 0, Joiner()
    async for stored in jetstream.walk(source.link, source.stream, source.subject, after + 1):
        segment, size = segment_in(stored.data), size + len(stored.data)
        events += joiner.add(segment)
        if not joiner.is_within_an_event:
            last = stored.seq
            if len(events) >= _PAGE_EVENTS or size >= _PAGE_BYTES:
                break
        elif segment.part == 1:  # What came before is whole, or never will be.
            last = stored.seq - 1
    return Transcript(events, after + 1, last)


async def _backwards(source: _Source, first: int, end: int) -> Transcript:
    """The broker finds only a subject's *next* message. So this reads spans of the stream, each
    before the last and twice as wide, and narrows one in which the agent was too busy."""
    found: dict[int, agent_transcript.Segment] = {}
    start, width, count, size = end, _MAX_SEGMENTS // 8, 0, 0
    while start > first:
        low = max(start - width, first)
        if (span := await _span(source, low, start)) is None:
            width = max(width // 4, 1)
            continue
        for seq in reversed(span):
            found[seq] = segment = segment_in(span[seq])
            count, size = count + len(segment.events), size + len(span[seq])
            is_full = count >= _PAGE_EVENTS or size >= _PAGE_BYTES
            if (is_full and segment.part == 1) or size > 32 * agent_transcript.MAX_TEXT_CHARS:
                return _joined(found, seq, end)
        start, width = low, width * 2
    return _joined(found, None, end)


def _joined(found: dict[int, agent_transcript.Segment], before: int | None, end: int) -> Transcript:
    """An event that is still being stored is left to the next page."""
    events, after, joiner = list[Event](), end - 1, Joiner()
    for seq, segment in sorted(found.items()):
        events += joiner.add(segment)
        after = seq - 1 if segment.part == 1 else after
    return Transcript(events, before, after if joiner.is_within_an_event else end - 1)


async def _span(source: _Source, low: int, high: int) -> dict[int, bytes] | None:
    """None if there are too many, or they are too large."""
    span, size = dict[int, bytes](), 0
    async for stored in jetstream.walk(source.link, source.stream, source.subject, low):
        if stored.seq >= high:
            break
        if len(span) == _MAX_SEGMENTS or size > _MAX_SPAN_BYTES:
            return None
        span[stored.seq], size = stored.data, size + len(stored.data)
    return span
