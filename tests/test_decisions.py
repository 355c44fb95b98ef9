"""The pure functions: precedence, last good values, guards, links and batching."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_agent import batching
from hive_agent.precedence import Choice, resolve
from swarm_controller.buckets import merge
from swarm_wire import MailRefused, decode, guards
from swarm_wire.agent_control import AgentControl
from swarm_wire.agent_inference import AgentInference, Effort
from swarm_wire.agent_mail import Mail, Mode, Origin
from swarm_wire.client.own_key import Seen, judge
from swarm_wire.client.recent import Recent
from swarm_wire.client.streams import Stored
from swarm_wire.swarm_directory import Directory, Member

choices = st.builds(Choice, st.none() | st.text(min_size=1), st.none() | st.sampled_from(Effort))


@given(choices, choices, choices)
def test_model_and_effort_each_take_the_first_source_that_is_set(swarm, declared, local):
    effective = resolve(swarm, declared, local)
    for field, default in (("model", "sonnet"), ("effort", "medium")):
        expected = (default, "default")
        for source, choice in (("local_file", local), ("agent_nix", declared), ("swarm", swarm)):
            if getattr(choice, field) is not None:
                expected = (getattr(choice, field), source)
        assert (getattr(effective, field), getattr(effective, f"{field}_source")) == expected


def at(second):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=second)


def stored(second, revision, data, deleted=False):
    return Stored("s", revision, at(second), data, deleted)


parse = partial(decode, schema=AgentInference)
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


@given(st.dictionaries(st.text().map("x{}".format), st.integers() | st.lists(st.text())))
def test_a_rewrite_keeps_unknown_fields_behind_the_known_ones(unknown):
    old = json.dumps(unknown | {"effort": "low", "max_subagents": 1}).encode()
    new = json.loads(merge(old, AgentInference, {"model": "opus", "max_subagents": None}))
    assert list(new.items()) == [("model", "opus"), ("effort", "low"), *unknown.items()]


@given(
    st.text(max_size=12),
    st.integers(1, 6),
    st.sampled_from(Origin),
    st.builds(AgentControl, st.booleans(), st.integers(0, 12), st.integers(0, 5)),
)
def test_mail_is_refused_exactly_when_it_breaks_a_guard_that_is_on(body, hop, origin, control):
    broken = {
        "forbidden": origin == "guest",
        "disabled": not control.mail,
        "invalid_body": not body.strip()
        or (control.max_body_bytes != 0 and len(body.encode()) > control.max_body_bytes),
        "max_hops_exceeded": control.max_hops != 0 and hop > control.max_hops,
    }
    code = None
    try:
        guards.check_mail(Mail("m", body, Mode.STEER, hop, origin), control)
    except MailRefused as refusal:
        code = refusal.code
    assert code == next((name for name, is_broken in broken.items() if is_broken), None)


names = st.sampled_from("abcd")
members = st.builds(Member, peers=st.none() | st.lists(names).map(tuple))


@given(st.dictionaries(names, members), names, names)
def test_a_link_is_two_way_and_needs_both_ends(agents, one, other):
    directory = Directory(agents)
    consents = [
        a in agents and (agents[a].peers is None or b in agents[a].peers)
        for a, b in ((one, other), (other, one))
    ]
    assert directory.linked(one, other) == (all(consents) and one != other)
    assert (other in directory.neighbors(one)) == directory.linked(other, one)


@dataclass(eq=False)
class Letter:
    sender: str
    mail: Mail
    attempts: int = 0


def letter(sender="a", mode=Mode.STEER, origin=Origin.OWNER, size=1, hop=0):
    return Letter(sender, Mail("m", "x" * size, mode, hop, origin))


inboxes = st.lists(
    st.builds(
        letter,
        st.sampled_from("ab"),
        st.sampled_from(Mode),
        st.sampled_from(Origin),
        st.sampled_from([1, 50_000, 200_000]),
    ),
    max_size=14,
)


@given(inboxes, st.lists(st.booleans()))
def test_turns_keep_each_senders_order_never_mix_origins_and_leave_only_notes(waiting, steers):
    stored_order, handled = list(waiting), []
    while turn := batching.next_turn(waiting, 128):
        assert any(one.mail.mode != "note" for one in turn)
        assert len(turn) == 1 or sum(len(x.mail.body) for x in turn) <= batching.MAX_BATCH_CHARS
        waiting = [one for one in waiting if one not in turn]
        if steers and steers.pop():
            joining = batching.steering(waiting, turn[0].mail.origin)
            assert all(one.mail.mode == "steer" for one in joining)
            turn, waiting = turn + joining, [one for one in waiting if one not in joining]
        assert len({one.mail.origin for one in turn}) == 1
        handled += turn
    assert all(one.mail.mode == "note" for one in waiting)
    for lane in {(one.sender, one.mail.origin) for one in stored_order}:
        notes = [
            x for x in stored_order if (x.sender, x.mail.origin, x.mail.mode) == (*lane, "note")
        ]
        assert [one for one in handled + waiting if one in notes] == notes
    for lane in {(one.sender, one.mail.mode) for one in stored_order if one.mail.mode != "note"}:
        assert [one for one in handled if (one.sender, one.mail.mode) == lane] == [
            one for one in stored_order if (one.sender, one.mail.mode) == lane
        ]


def test_notes_start_a_turn_only_when_they_fill_half_the_inbox():
    notes = [letter(mode=Mode.NOTE) for _ in range(4)]
    assert batching.next_turn(notes[:3], 8) == []
    assert batching.next_turn(notes, 8) == notes
    assert batching.next_turn(notes, 0) == []


def test_after_one_failure_mail_goes_alone_and_a_note_only_after_two():
    note, first, second = letter(mode=Mode.NOTE), letter(), letter()
    note.attempts = first.attempts = 1
    assert batching.next_turn([note, first, second], 128) == [first]
    assert batching.next_turn([note], 128) == []
    assert batching.next_turn([note, second], 128) == [note, second]
    note.attempts = 2
    assert batching.next_turn([note, second], 128) == [note]


def test_notes_count_towards_the_hop_only_in_a_turn_of_their_own():
    note = letter(mode=Mode.NOTE, hop=9)
    assert batching.hop([letter(hop=2), note, letter(hop=3)]) == 3
    assert batching.hop([note]) == 9


def test_a_bounded_memory_forgets_the_oldest_first():
    recent = Recent(2)
    for key in "abac":
        recent[key] = None
    assert list(recent) == ["b", "c"]
