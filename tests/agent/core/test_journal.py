"""The journal's bounds and its format."""

import sqlite3
from contextlib import closing

import pytest

from hive_agent.core import journal
from hive_agent.core.journal import Journal
from swarm_wire import SwarmError
from swarm_wire.agent_answer import Answer
from swarm_wire.agent_mail import Mail, Mode, Origin


def test_the_oldest_ids_are_forgotten_by_number_and_by_age(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "REMEMBER_ROWS", 100)
    keys = [("atlas", f"m{n}") for n in range(2000)]
    with closing(Journal(tmp_path / "journal")) as one:
        with one.transaction():
            for key in keys:
                one.mark_done(key)
        assert [key for key in keys if one.past(key).done] == keys[-100:]
    monkeypatch.setattr(journal, "REMEMBER_SECONDS", -1)
    with closing(Journal(tmp_path / "journal")) as one:
        assert not one.past(keys[-1]).done


def test_replies_for_one_who_reads_none_leave_room_for_the_others(tmp_path):
    reply = journal.QueuedMail("deaf", "t", Mail("m", "hi", Mode.STEER, 1, Origin.OWNER))
    with closing(Journal(tmp_path / "journal")) as one:
        one.keep_answer(Answer("t", [], ""), [reply] * journal.MAX_REPLIES_PER_RECIPIENT)
        assert (one.has_room_for_reply("deaf"), one.has_room_for_reply("other")) == (False, True)


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "journal")) as database:
        database.execute("PRAGMA user_version = 99")
    before = (tmp_path / "journal").read_bytes()
    with pytest.raises(SwarmError, match="format version 99"):
        Journal(tmp_path / "journal")
    assert (tmp_path / "journal").read_bytes() == before


def test_a_damaged_journal_is_a_clear_error(tmp_path):
    (tmp_path / "journal").write_text("not a database" * 100)
    with pytest.raises(SwarmError, match="cannot open the journal"):
        Journal(tmp_path / "journal")


def test_an_unsynced_write_outlives_the_process_and_leaves_other_writes_synced(tmp_path):
    with closing(Journal(tmp_path / "journal")) as one:
        with one.unsynced():
            one.save("bookmark", 1)
        with closing(Journal(tmp_path / "journal")) as next_one:
            assert next_one.load("bookmark", int) == 1
        assert one._db.execute("PRAGMA synchronous").fetchone() == (2,)
