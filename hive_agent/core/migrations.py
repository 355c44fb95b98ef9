"""Brings a journal up to this release's format. A new journal is one of version 0.

To change the format, add a script to `MIGRATIONS`. Never edit one that has been released.
"""

import sqlite3
from pathlib import Path

from swarm_wire.errors import SwarmError

_VERSION_1 = """
CREATE TABLE state (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE mail (
    sender TEXT NOT NULL, id TEXT NOT NULL, at REAL NOT NULL,
    turns TEXT NOT NULL DEFAULT '', attempts INTEGER NOT NULL DEFAULT 0, failure TEXT,
    done INTEGER NOT NULL DEFAULT 0,
    UNIQUE (sender, id)
);
CREATE TABLE sent (
    id TEXT NOT NULL UNIQUE, at REAL NOT NULL,
    digest TEXT NOT NULL, recipient TEXT NOT NULL, excerpt TEXT NOT NULL, turn TEXT,
    accepted INTEGER NOT NULL
);
CREATE INDEX sent_by_turn ON sent (turn);
CREATE TABLE replies (recipient TEXT NOT NULL, turn TEXT NOT NULL, mail BLOB NOT NULL);
"""

_VERSION_2 = "CREATE TABLE transcript (event BLOB NOT NULL)"

MIGRATIONS = [_VERSION_1, _VERSION_2]
"""The script at index N turns version N into version N + 1."""


def check_version(db: sqlite3.Connection, path: Path) -> int:
    """Call it before anything is written, so that a newer release's journal stays as it is."""
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise SwarmError(
            f"{path} has format version {version} and this release reads {len(MIGRATIONS)}",
            "upgrade Hive Swarm",
        )
    return version


def migrate(db: sqlite3.Connection, version: int) -> None:
    """In one transaction: after a failure or a crash, the earlier release can still open it."""
    if scripts := MIGRATIONS[version:]:
        steps = ["BEGIN", *scripts, f"PRAGMA user_version = {len(MIGRATIONS)}", "COMMIT"]
        with db:
            db.executescript(";\n".join(steps))
