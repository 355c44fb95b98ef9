"""The bounds of what waits for the broker."""

from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from hive_agent.core.journal import Journal
from hive_agent.state import transcript
from hive_agent.state.alerts import Alerts
from swarm_wire.agent_events import Event
from swarm_wire.agent_transcript import MAX_TEXT_CHARS


@pytest.fixture
def keeper(tmp_path):
    with closing(Journal(tmp_path / "journal")) as journal:
        progress = SimpleNamespace(on_succession=[])
        yield transcript.TranscriptKeeper("iris", None, journal, progress, Alerts())


def said(text):
    return Event(datetime.now(UTC), "said", text=text)


def test_a_text_past_the_bound_says_how_much_was_cut_and_half_a_character_is_no_error(keeper):
    keeper.keep(said("\ud800" + "x" * (MAX_TEXT_CHARS + 6)))
    (kept,) = keeper.journal.spooled(1)
    assert (len(kept.text), kept.cut) == (MAX_TEXT_CHARS, 7)


def test_a_full_journal_counts_what_it_drops(keeper, monkeypatch):
    monkeypatch.setattr(transcript, "MAX_SPOOLED_BYTES", 1000)
    for text in ("x" * 1000, "lost", "lost too"):
        keeper.keep(said(text))
    monkeypatch.undo()
    keeper.keep(said("next"))
    kept = [event.text[:13] for event in keeper.journal.spooled(10_000)]
    assert kept == ["x" * 13, "2 events were", "next"]
