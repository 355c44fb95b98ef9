"""What an agent must not forget in a crash, in SQLite. Each method is one durable transaction.

The exceptions are written `unsynced`: the transcript, and what points into files that a power cut
would take anyway.
"""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from hive_agent.core import migrations
from swarm_wire.agent_answer import Answer
from swarm_wire.agent_events import Event
from swarm_wire.agent_mail import Mail
from swarm_wire.client.ledger import Sent
from swarm_wire.client.mailbox import MailKey
from swarm_wire.codec import decode, encode
from swarm_wire.errors import SwarmError, Undecodable

T = TypeVar("T")

REMEMBER_SECONDS = 7 * 24 * 3600
REMEMBER_ROWS = 100_000
MAX_REPLIES_PER_RECIPIENT = 1000

_MAX_TURNS_KEPT = 50
_PRUNE_EVERY = 500
_CACHE_KIB = 512
_UNSTORED_ANSWER = "unstored-answer"
_NAMED = "WHERE instr(name, ?) = 1"
_SENT = "SELECT digest, recipient, excerpt, turn, accepted FROM sent"


@dataclass(frozen=True)
class Past:
    """What has happened to one message here."""

    turns: tuple[str, ...] = ()
    """The last turn that took it, and before that those that sent mail."""
    attempts: int = 0
    failure: str | None = None
    done: bool = False


@dataclass(frozen=True)
class QueuedMail:
    """Mail that the runtime has yet to send in the agent's name."""

    to: str
    turn: str
    mail: Mail


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._in_transaction = False
        try:
            self._db = sqlite3.connect(path)
            version = migrations.check_version(self._db, path)
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
            # A short log is soon written over, which syncs faster than growing it does.
            self._db.execute("PRAGMA wal_autocheckpoint = 200")
            self._db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            migrations.migrate(self._db, version)
            with self.transaction():
                self._prune()
        except sqlite3.Error as error:
            raise SwarmError(f"cannot open the journal {path}: {error}") from None

    def close(self) -> None:
        self._db.close()

    def free_memory(self) -> None:
        """Its cache is a quarter of what an idle agent takes."""
        self._db.execute("PRAGMA shrink_memory")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Makes one step of all that is written inside it. Nothing inside may await."""
        outermost, self._in_transaction = not self._in_transaction, True
        try:
            with self._db if outermost else nullcontext():
                yield
        finally:
            self._in_transaction = not outermost

    @contextmanager
    def unsynced(self) -> Iterator[None]:
        """A transaction that is as safe from `kill -9`, but reaches the disk with the next one."""
        if self._in_transaction:
            yield
            return
        self._db.execute("PRAGMA synchronous = NORMAL")
        try:
            with self.transaction():
                yield
        finally:
            self._db.execute("PRAGMA synchronous = FULL")

    # Named values

    def load(self, name: str, schema: type[T]) -> T | None:
        row = self._db.execute("SELECT value FROM state WHERE name = ?", (name,)).fetchone()
        return self._decode(row[0], schema) if row else None

    def load_all(self, prefix: str, schema: type[T]) -> list[T]:
        """In the order in which they were last saved."""
        rows = self._db.execute(f"SELECT value FROM state {_NAMED} ORDER BY rowid", (prefix,))
        return [self._decode(value, schema) for (value,) in rows]

    def save(self, name: str, value: object) -> None:
        """None deletes it."""
        with self.transaction():
            if value is None:
                self._db.execute("DELETE FROM state WHERE name = ?", (name,))
            else:
                self._db.execute("REPLACE INTO state VALUES (?, ?)", (name, encode(value)))

    def delete_all(self, prefix: str) -> None:
        with self.transaction():
            self._db.execute(f"DELETE FROM state {_NAMED}", (prefix,))

    # Mail that came in

    def past(self, key: MailKey) -> Past:
        row = self._db.execute(
            "SELECT turns, attempts, failure, done FROM mail WHERE sender = ? AND id = ?", key
        ).fetchone()
        return Past(tuple(row[0].split()), row[1], row[2], bool(row[3])) if row else Past()

    def take(self, turn: str, keys: Iterable[MailKey]) -> None:
        """Counts the attempt before it is made, since a crash leaves no time to."""
        with self.transaction():
            for key in keys:
                earlier = filter(self.sent_in, self.past(key).turns[-_MAX_TURNS_KEPT:])
                turns = " ".join([*earlier, turn])
                self._upsert([key], "turns = ?, attempts = attempts + 1, failure = NULL", turns)

    def give_back(self, keys: Iterable[MailKey]) -> None:
        """The turn ended through no fault of the mail's, so the attempt does not count."""
        with self.transaction():
            self._upsert(keys, "attempts = attempts - 1")

    def fail(self, keys: Iterable[MailKey], failure: str) -> None:
        with self.transaction():
            self._upsert(keys, "failure = ?", failure)

    def mark_done(self, key: MailKey) -> None:
        with self.transaction():
            self._upsert([key], "done = 1")

    def forget_mail(self) -> None:
        """All that came in, went out, or had yet to."""
        with self.transaction():
            for table in ("mail", "sent", "replies"):
                self._db.execute(f"DELETE FROM {table}")
            self.answer_stored()

    # What has yet to go out

    def keep_answer(self, answer: Answer, replies: Iterable[QueuedMail]) -> None:
        with self.transaction():
            self.save(_UNSTORED_ANSWER, answer)
            self.keep_replies(replies)

    def keep_replies(self, replies: Iterable[QueuedMail]) -> None:
        with self.transaction():
            self._db.executemany(
                "INSERT INTO replies VALUES (?, ?, ?)",
                [(reply.to, reply.turn, encode(reply.mail)) for reply in replies],
            )

    def unstored_answer(self) -> Answer | None:
        return self.load(_UNSTORED_ANSWER, Answer)

    def answer_stored(self) -> None:
        self.save(_UNSTORED_ANSWER, None)

    def next_replies(self) -> dict[int, QueuedMail]:
        """The oldest for each recipient."""
        rows = self._db.execute(
            "SELECT min(rowid), recipient, turn, mail FROM replies GROUP BY recipient"
        )
        return {row: QueuedMail(to, turn, self._decode(mail, Mail)) for row, to, turn, mail in rows}

    def has_room_for_reply(self, to: str) -> bool:
        query = "SELECT count(*) FROM replies WHERE recipient = ?"
        return int(self._db.execute(query, (to,)).fetchone()[0]) < MAX_REPLIES_PER_RECIPIENT

    def reply_settled(self, row: int) -> None:
        with self.transaction():
            self._db.execute("DELETE FROM replies WHERE rowid = ?", (row,))

    # The part of the transcript that the broker does not have yet

    def spool(self, event: bytes) -> None:
        with self.unsynced():
            self._db.execute("INSERT INTO transcript VALUES (?)", (event,))

    def spooled(self, most_bytes: int) -> list[Event]:
        """The oldest, up to the one that passes `most_bytes`."""
        events = []
        with closing(self._db.execute("SELECT event FROM transcript ORDER BY rowid")) as rows:
            while most_bytes > 0 and (row := rows.fetchone()):
                events.append(self._decode(row[0], Event))
                most_bytes -= len(row[0])
        return events

    def spooled_bytes(self) -> int:
        return int(self._db.execute("SELECT total(length(event)) FROM transcript").fetchone()[0])

    def unspool(self, count: int) -> None:
        """The oldest; with -1, all."""
        oldest = "SELECT rowid FROM transcript ORDER BY rowid LIMIT ?"
        with self.unsynced():
            self._db.execute(f"DELETE FROM transcript WHERE rowid IN ({oldest})", (count,))

    # Mail that went out: the sender's `Ledger`

    def recall(self, message_id: str) -> Sent | None:
        row = self._db.execute(f"{_SENT} WHERE id = ?", (message_id,)).fetchone()
        return Sent(*row) if row else None

    def record(self, message_id: str, sent: Sent) -> None:
        with self.transaction():
            self._db.execute(
                "REPLACE INTO sent VALUES (?, ?, ?, ?, ?, ?, ?)",
                (message_id, time.time(), *vars(sent).values()),
            )
            self._count_write()

    def forget(self, message_id: str) -> None:
        with self.transaction():
            self._db.execute("DELETE FROM sent WHERE id = ?", (message_id,))

    def unconfirmed(self, turn: str | None, digest: str) -> str | None:
        """The id under which this turn already tried to send the same, with no word of the end."""
        query = "SELECT id FROM sent WHERE turn = ? AND digest = ? AND NOT accepted"
        row = self._db.execute(query, (turn, digest)).fetchone()
        return str(row[0]) if row else None

    def sent_in(self, turn: str) -> list[Sent]:
        rows = self._db.execute(f"{_SENT} WHERE turn = ? ORDER BY rowid", (turn,))
        return [Sent(*row) for row in rows]

    def _decode(self, stored: bytes, schema: type[T]) -> T:
        try:
            return decode(stored, schema)
        except (Undecodable, TypeError) as error:
            raise SwarmError(
                f"the journal {self._path} is damaged ({error})", "put it back, or delete it"
            ) from None

    def _upsert(self, keys: Iterable[MailKey], assignments: str, *values: str) -> None:
        for key in keys:
            self._db.execute("INSERT OR IGNORE INTO mail (sender, id, at) VALUES (?, ?, 0)", key)
            self._db.execute(
                f"UPDATE mail SET at = ?, {assignments} WHERE sender = ? AND id = ?",
                (time.time(), *values, *key),
            )
            self._count_write()

    def _count_write(self) -> None:
        self._writes += 1
        if self._writes >= _PRUNE_EVERY:
            self._prune()

    def _prune(self) -> None:
        self._writes = 0
        for table in ("mail", "sent"):
            self._db.execute(
                f"DELETE FROM {table} WHERE rowid <= (SELECT max(rowid) FROM {table}) - ?",
                (REMEMBER_ROWS,),
            )
            # The old rows are at the front. Looking further would read the whole table each time.
            front = f"SELECT rowid FROM {table} ORDER BY rowid LIMIT {2 * _PRUNE_EVERY}"
            self._db.execute(
                f"DELETE FROM {table} WHERE rowid IN ({front}) AND at < ?",
                (time.time() - REMEMBER_SECONDS,),
            )
