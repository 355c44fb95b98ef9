"""Long texts go into segments, and come out whole."""

from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from swarm_wire import encode
from swarm_wire.agent_events import Event
from swarm_wire.agent_transcript import MAX_SEGMENT_BYTES, Joiner, next_segments, segment_in

START = datetime(2027, 1, 1, tzinfo=UTC)
ROOM_FOR_HEADERS = 200

texts = st.builds(
    lambda piece, times: piece * times, st.text(max_size=4), st.sampled_from([1, 900, 8200, 30_000])
)


def stored(events):
    while events:
        segments, count = next_segments(events)
        yield from map(encode, segments)
        events = events[count:]


def joined(payloads):
    joiner = Joiner()
    return [event for payload in payloads for event in joiner.add(segment_in(payload))]


@settings(max_examples=60)
@given(st.lists(texts, max_size=6), st.sampled_from([None, "\0" * 2000]))
def test_any_events_fit_the_broker_and_come_back_as_they_were(some, notice):
    events = [
        Event(START + timedelta(seconds=number), "said", text=text, notice=notice)
        for number, text in enumerate(some)
    ]
    payloads = list(stored(events))
    assert all(len(one) + ROOM_FOR_HEADERS <= MAX_SEGMENT_BYTES for one in payloads)
    assert joined(payloads) == events


def test_a_text_that_has_lost_a_part_says_so():
    long, short = Event(START, "said", text="x" * 100_000), Event(START, "said", text="next")
    first, *middle, last, after = stored([long, short])
    assert joined([*middle, last])[0].text.startswith("[Its start is no longer kept.]\nxxx")
    cut, following = joined([first, *middle, b"nonsense", after])
    assert (cut.text.endswith("x\n[Its end was not stored.]"), following) == (True, short)
