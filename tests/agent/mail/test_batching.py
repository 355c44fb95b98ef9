"""Which mail a turn takes."""

from dataclasses import dataclass

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from hive_agent.mail import batching
from swarm_wire.agent_mail import Mail, Mode, Origin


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


@given(inboxes, st.lists(st.booleans(), min_size=14, max_size=14))
def test_mail_that_is_to_be_alone_shares_its_turn_only_with_notes(waiting, marks):
    for one, alone in zip(waiting, marks, strict=False):
        one.mail = replace(one.mail, alone=alone and one.mail.mode is Mode.QUEUE)
    while turn := batching.next_turn(waiting, 128):
        causes = batching.causes(turn)
        assert len(causes) == 1 or not any(one.mail.alone for one in causes)
        waiting = [one for one in waiting if one not in turn]
    assert all(one.mail.mode == "note" for one in waiting)
