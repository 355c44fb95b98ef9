"""What follows from how a turn ended."""

import tempfile
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_agent.core.spec import Flags, specs
from hive_agent.harness.protocol import Ending, Outcome
from hive_agent.mail.inbox import MAX_ATTEMPTS, Letter
from hive_agent.process import open_agent
from hive_agent.turn.transitions import TRANSITIONS, Attempt, Fate, Next, park_until
from swarm_wire import keys
from swarm_wire.agent_mail import Mail, Mode, Origin

NOW = datetime(2027, 1, 4, 23, 59, tzinfo=UTC)


@pytest.mark.parametrize(
    "reset", [None, NOW - timedelta(hours=1), NOW + timedelta(days=400), timedelta.max]
)
def test_a_park_is_jittered_and_bounded_whatever_reset_the_provider_names(reset):
    ends = {park_until(NOW, 50, reset) for _ in range(20)}
    assert len(ends) > 1
    assert NOW + timedelta(minutes=3) < min(ends) <= max(ends) < NOW + timedelta(days=7, minutes=2)


def test_every_ending_has_a_row_and_only_a_failure_brings_mail_nearer_to_a_dead_letter():
    assert set(TRANSITIONS) == set(Ending)
    for ending, row in TRANSITIONS.items():
        costs_an_attempt = row.attempt is Attempt.COUNTS and row.mail is not Fate.HANDLED
        assert costs_an_attempt == (ending is Ending.FAILED)
        assert row.next is Next.GO_ON or row.mail is Fate.WAITS


@contextmanager
def unconnected_agent():
    with tempfile.TemporaryDirectory() as folder:
        key = Path(folder, "iris.key")
        key.write_text(keys.new_seed())
        key.chmod(0o600)
        flags = Flags(Path(folder), key_file=key, overrides={"command": ["true"]})
        with open_agent(*specs(["iris"], flags)) as agent:
            yield agent


async def play(conversation, letter, ending):
    """Runs one turn, whose harness ends it so."""

    async def run_turn(turn, on):
        if ending is Ending.STOPPED:
            stop.cancel()
            await anyio.sleep_forever()
        return Outcome(ending, "as scripted")

    conversation.harness.run_turn = run_turn
    with anyio.CancelScope() as stop:
        await conversation.run([letter])
    if ending is Ending.STOPPED:  # As the next process finds it.
        conversation.inbox.put([letter])


@settings(max_examples=60)
@given(st.lists(st.sampled_from(Ending), min_size=1, max_size=12))
async def test_whatever_way_its_turns_end_mail_is_handled_or_waits_or_has_failed_thrice(endings):
    not_handled = (Ending.FAILED, Ending.OUTAGE, Ending.OVERFLOW, Ending.HALTED, Ending.STOPPED)
    with unconnected_agent() as agent:
        conversation, failures = agent.conversation, 0
        letter = Letter("operator", Mail("m", "work", Mode.QUEUE, 0, Origin.OWNER), NOW)
        conversation.inbox.put([letter])
        for ending in endings:
            await play(conversation, letter, ending)
            failures += ending is Ending.FAILED
            assert bool(conversation.parked) == (ending is Ending.OUTAGE)
            if ending not in not_handled:
                assert letter.taken  # The caller now stores its answer.
                break
            assert conversation.journal.past(letter.key).attempts == failures
            waits = letter in conversation.inbox.letters and not letter.taken
            assert waits == (failures < MAX_ATTEMPTS)
            if not waits:
                break
