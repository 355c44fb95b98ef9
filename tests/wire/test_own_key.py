"""An agent's last good value, through lagging replicas, lost keys and wrong clocks."""

from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm_wire import decode, encode
from swarm_wire.agent_control import LASTING, AgentControl
from swarm_wire.agent_inference import AgentInference
from swarm_wire.client.own_key import Seen, judge
from swarm_wire.client.streams import Lineage, Stored

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)


def at(second):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=second)


def stored(second, revision, data, deleted=False):
    return Stored("s", revision, at(second), data, deleted)


parse = partial(decode, schema=AgentInference)
parse_control = partial(decode, schema=AgentControl)


OPUS = Seen(at(10), 5, '{"model":"opus"}')


@pytest.mark.parametrize("fetched", [None, stored(9, 4, b"{}"), stored(11, 6, b"\xff")])
def test_a_missing_older_or_broken_value_leaves_the_last_good_one(fetched):
    seen, stale = judge(OPUS, fetched, parse)
    assert seen == OPUS
    assert stale


def test_a_delete_marker_or_a_remade_bucket_replaces_the_last_good_value():
    assert judge(OPUS, stored(11, 6, b"", deleted=True), parse) == (Seen(at(11), 6, "{}"), None)
    assert judge(OPUS, stored(11, 1, b"{}"), parse) == (Seen(at(11), 1, "{}"), None)
    assert judge(None, None, parse) == (None, None)


@given(st.permutations(range(1, 7)))
def test_the_newest_value_wins_in_whatever_order_replicas_answer(order):
    seen = None
    for n in order:
        seen, _ = judge(seen, stored(n, n, b'{"max_subagents":%d}' % n), parse)
    assert parse(seen.json).max_subagents == 6


@given(st.lists(st.integers(-7200, 7200), min_size=1))
def test_each_later_revision_is_taken_whatever_the_brokers_clock_does(seconds):
    seen = None
    for revision, second in enumerate(seconds, 1):
        stored = Stored(
            "s", revision, NOON + timedelta(seconds=second), b'{"resumes":%d}' % revision
        )
        seen, stale = judge(seen, stored, parse_control)
        assert (parse_control(seen.json).resumes, stale) == (revision, None)


def test_an_older_value_is_taken_once_the_controller_confirms_it():
    seen, older = Seen(NOON, 5, "{}"), Stored("s", 3, NOON - HOUR, b'{"paused":true}')
    assert judge(seen, older, parse_control)[0] == seen
    assert parse_control(judge(seen, older, parse_control, confirmed=3)[0].json).paused


@given(st.lists(st.sampled_from(["budget_usd", "max_hops", "paused"])), st.integers(1, 9))
def test_a_limit_outlives_its_lost_key_until_the_operator_decides_it(decided, first_revision):
    old = {"budget_usd": 5, "max_hops": 3, "paused": True}
    seen = Seen(NOON, 5, encode(old | {"resumes": 2}).decode(), "old")
    for count in range(len(decided) + 1):
        lineage = Lineage("new", frozenset(decided[:count]))
        stored = Stored("s", first_revision + count, NOON - HOUR, b"{}", lineage=lineage)
        seen, stale = judge(seen, stored, parse_control, lasting=LASTING)
        kept = {name: value for name, value in old.items() if name not in decided[:count]}
        assert (decode(seen.json, dict), bool(stale)) == (kept, bool(kept))
