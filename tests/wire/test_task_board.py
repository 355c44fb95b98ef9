"""The fold of the log of tasks, under whatever anybody may write."""

import random
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from swarm_wire import decode, encode
from swarm_wire import task_log as log
from swarm_wire.task_board import MAX_DEPTH, MAX_PARTS, Board
from swarm_wire.task_log import Project, Work
from swarm_wire.task_states import HELD, MAX_ROUNDS, TRANSITIONS, Move, TaskState

NOW = datetime(2026, 1, 2, tzinfo=UTC)
WORK = Work("a" * 40, "b" * 40, "w1", "c", 1)
AGENTS = ("w1", "w2", "rev", "outsider")
SAID = [
    *(log.Saved(WORK), log.Released("why"), log.Committed(WORK), log.Split(), log.Passed()),
    *(log.Approved(), log.Returned("why"), log.Blocked("why"), log.Delayed(), log.Spent()),
    *(log.Landed("d" * 40), log.Retried(), log.Cancelled(), log.Claimed()),
    *(log.Added("shop", "A title"), log.Configured({})),
]


class Log:
    def __init__(self, **project):
        self.board, self.position = Board(), 0
        members = frozenset({"w1", "w2"}), frozenset({"w2", "rev"})
        project = Project("swarm", *members, needs_review=True, **project)
        assert self.say("operator", log.SWARM, log.Configured({"shop": project}))

    def say(self, author, task_id, entry):
        self.position += 1
        return self.board.apply(
            author, task_id, decode(encode(entry), log.Entry), NOW, self.position
        )

    def add_part(self, parent, task_id):
        return self.say("w1", task_id, log.Added("shop", "A part", parent=parent, claim="a"))


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.booleans())
def test_whatever_is_written_the_board_keeps_its_promises(seed, approve):
    chance, written = random.Random(seed), Log(approve=approve)
    tasks, approvers = written.board.tasks, {}
    for step in range(400):
        author, entry = chance.choice([*AGENTS, "operator"]), chance.choice(SAID)
        task = chance.choice(list(tasks.values())) if tasks else None
        if task and task.claim and chance.random() < 0.7:
            author, token = task.claim
        else:
            token = f"{step:x}"
        may_land = task and task.state is TaskState.LANDING
        if author == "operator" and (
            entry is SAID[-1] or (type(entry) is log.Landed and not may_land)
        ):
            continue  # The controller is trusted not to.
        task_id = task.id if task else "none"
        if isinstance(entry, log.Added) and len(tasks) < 5:
            after = tuple(chance.sample(list(tasks), min(len(tasks), chance.randrange(2))))
            parent = task.id if task and chance.random() < 0.5 else None
            entry, task_id = replace(entry, after=after, parent=parent), f"t{step}"
        before = {one.id: (one.state, one.usd) for one in tasks.values()}

        counts = written.say(author, task_id, replace(entry, claim=token, usd=chance.randrange(3)))

        assert not counts or author != "outsider"
        assert written.board.projects
        if counts and isinstance(entry, log.Committed):
            approvers[task_id] = set()
        if counts and isinstance(entry, log.Approved):
            assert author not in task.workers
            approvers[task_id].add(author)
        for one in tasks.values():
            state, usd = before.get(one.id, (one.state, 0))
            assert counts or (one.state, one.usd) == (state, usd)
            assert one.usd >= usd
            assert one.usd_with_parts == sum(part.usd for part in one.family())
            assert one.rounds <= MAX_ROUNDS
            assert state is not TaskState.LANDED or one.state is state
            assert one in written.board.in_state(one.state)
            assert bool(one.claim) == (one.state in HELD) or one.state in (
                TaskState.REVIEW,
                TaskState.CANCELLED,
            )
            if one.state is TaskState.LANDING:
                assert "operator" in approvers[one.id] if approve else approvers[one.id]
            if one.state is TaskState.WAITING and not one.is_split:
                assert one.waits_for()
            if one.state in HELD and state not in HELD:
                assert all(earlier.state is TaskState.LANDED for earlier in one.after)


def test_every_state_can_be_reached_and_only_landed_is_final():
    assert set(TRANSITIONS.values()) == set(TaskState)
    assert {state for state, _ in TRANSITIONS} == set(TaskState) - {TaskState.LANDED}
    assert {move for _, move in TRANSITIONS} == set(Move)


def test_a_claim_that_was_taken_over_can_only_report_its_cost():
    written = Log()
    written.say("operator", "t", log.Added("shop", "A title"))
    written.say("w1", "t", log.Claimed(claim="a"))
    written.say("w1", "t", log.Claimed(claim="b"))
    late = [entry for entry in SAID if written.say("w1", "t", replace(entry, claim="a", usd=2))]
    assert (late, written.board.tasks["t"].usd) == ([log.Spent()], 2)


def test_what_a_lead_adds_is_bounded_in_number_and_in_depth():
    written = Log()
    for task_id in ("wide", "deep0"):
        written.say("operator", task_id, log.Added("shop", "A goal"))
    written.say("w1", "wide", log.Claimed(claim="a"))
    assert sum(written.add_part("wide", f"p{number}") for number in range(99)) == MAX_PARTS
    for depth in range(9):
        written.say("w1", f"deep{depth}", log.Claimed(claim="a"))
        written.add_part(f"deep{depth}", f"deep{depth + 1}")
        written.say("w1", f"deep{depth}", log.Split(claim="a"))
    assert max(one for one in written.board.tasks if one.startswith("deep")) == f"deep{MAX_DEPTH}"
    free = [written.say("rev", f"f{number}", log.Added("shop", "Free")) for number in range(99)]
    assert sum(free) == MAX_PARTS


@pytest.mark.parametrize("text", ["x" * 100_000, "\ud800", "é" * 501])
def test_whatever_a_model_has_said_an_entry_decodes(text):
    for entry in (log.Returned(text, text), log.Committed(WORK, text), log.Approved(text)):
        assert decode(encode(log.fitted(entry)), log.Entry) == log.fitted(entry)
