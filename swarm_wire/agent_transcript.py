"""The whole conversation: `agent-transcript.<agent>`, in the stream `AGENT_TRANSCRIPT`.

It has an agent's events with their texts uncut. Only that agent writes. The broker keeps so many
messages of each agent, so a busy one evicts only its own. A long text takes several messages, which
makes that count a bound on size too.
"""

import hashlib
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from swarm_wire import jetstream
from swarm_wire.agent_events import Event
from swarm_wire.codec import Payload, decode, encode
from swarm_wire.errors import Undecodable

__all__ = ["STREAM", "Joiner", "Segment", "subject"]

STREAM = "AGENT_TRANSCRIPT"
MAX_AGE_SECONDS = 30 * 24 * 3600
MAX_SEGMENTS = 2**17
"""For each agent."""
MAX_SEGMENT_BYTES = 32 * 2**10
MAX_TEXT_CHARS = 4_000_000

_ROOM_FOR_EVENTS = MAX_SEGMENT_BYTES - 512


def subject(agent: str) -> str:
    return f"agent-transcript.{agent}"


def direct_get_subject(agent: str) -> str:
    return jetstream.direct_get_subject(STREAM, subject(agent))


class Segment(Payload, frozen=True):
    """Some whole events, or one event with a part of its text."""

    events: list[Event]
    last: str = ""
    """The `digest` of its last event, by which a writer finds where it had got to."""
    part: int = 1
    parts: int = 1


def digest(event: Event) -> str:
    return hashlib.sha256(encode(event)).hexdigest()[:24]


def next_segments(waiting: Sequence[Event]) -> tuple[list[Segment], int]:
    """One with as many as fit, or else the parts of the first. With how many events that is."""
    room, count = _ROOM_FOR_EVENTS, 0
    while count < len(waiting) and (room := room - len(encode(waiting[count])) - 1) >= 0:
        count += 1
    if count:
        return [Segment(list(waiting[:count]), digest(waiting[count - 1]))], count
    parts, mark = list(_parts_of(waiting[0])), digest(waiting[0])
    return [Segment([one], mark, number, len(parts)) for number, one in enumerate(parts, 1)], 1


def _parts_of(event: Event) -> Iterator[Event]:
    text, start = event.text or "", 0
    room = _ROOM_FOR_EVENTS - len(encode(replace(event, text="")))
    while start < len(text):
        length = room
        while (size := len(encode(text[start : start + length]))) > room:
            length = min(length - 1, length * room // size)
        yield replace(event, text=text[start : start + length])
        start += length


def segment_in(payload: bytes) -> Segment:
    """A batch of `agent_events` is one too. What is neither has no events."""
    try:
        return decode(payload, Segment)
    except Undecodable:
        return Segment([])


class Joiner:
    """Makes whole events of segments that come in order."""

    def __init__(self) -> None:
        self._parts: list[Segment] = []

    @property
    def is_within_an_event(self) -> bool:
        return bool(self._parts)

    def add(self, segment: Segment) -> list[Event]:
        last = self._parts[-1] if self._parts else None
        goes_on = last and (segment.last, segment.part) == (last.last, last.part + 1)
        done = [] if goes_on else self._join()
        if segment.parts == 1 or not segment.events:
            return done + segment.events
        self._parts.append(segment)
        too_many = len(self._parts) * MAX_SEGMENT_BYTES > 32 * MAX_TEXT_CHARS
        return done + (self._join() if segment.part >= segment.parts or too_many else [])

    def _join(self) -> list[Event]:
        parts, self._parts = self._parts, []
        if not parts:
            return []
        text = "".join(part.events[0].text or "" for part in parts)
        before = "[Its start is no longer kept.]\n" * (parts[0].part > 1)
        after = "\n[Its end was not stored.]" * (parts[-1].part < parts[-1].parts)
        return [replace(parts[0].events[0], text=before + text + after)]
