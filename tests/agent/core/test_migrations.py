"""A stored journal goes through a later release's migrations whole, or not at all."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from hive_agent.core import migrations
from hive_agent.core.journal import Journal
from swarm_wire import SwarmError
from tests.support import ROOT

ADD_A_COLUMN = "ALTER TABLE mail ADD COLUMN priority INTEGER NOT NULL DEFAULT 7"


@pytest.fixture
def stored(tmp_path):
    return shutil.copy(ROOT / "tests/fixtures/v1/journal.sqlite", tmp_path)


def query(path, sql):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(sql).fetchall()


def test_each_missing_migration_runs_once_and_keeps_what_was_stored(stored, monkeypatch):
    state = query(stored, "SELECT * FROM state")
    later = [*migrations.MIGRATIONS, ADD_A_COLUMN, "CREATE TABLE tasks (id TEXT)"]
    monkeypatch.setattr(migrations, "MIGRATIONS", later)
    for _ in range(2):
        Journal(stored).close()
    assert query(stored, "PRAGMA user_version") == [(len(later),)]
    assert ("priority",) in query(stored, "SELECT name FROM pragma_table_info('mail')")
    assert query(stored, "SELECT * FROM tasks") == []
    assert state
    assert query(stored, "SELECT * FROM state") == state


def test_a_migration_that_fails_leaves_the_journal_as_its_release_wrote_it(stored, monkeypatch):
    schema = query(stored, "SELECT sql FROM sqlite_master")
    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, ADD_A_COLUMN, "BROKEN"])
    with pytest.raises(SwarmError, match="cannot open the journal"):
        Journal(stored)
    assert query(stored, "PRAGMA user_version") == [(1,)]
    assert query(stored, "SELECT sql FROM sqlite_master") == schema
