"""Which of Claude Code's sessions is the conversation, and how much of it counts."""

import os
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
from msgspec.structs import replace

from hive_agent.core.imports import import_in_a_thread
from hive_agent.core.journal import Journal
from hive_agent.core.memory import Glance
from hive_agent.core.spec import Spec
from hive_agent.harness.claude.conversation_files import SESSION, SessionFiles, config_dir
from hive_agent.harness.protocol import Ending
from hive_agent.sandbox.sandbox import Sandbox
from swarm_wire.codec import Payload, decode, encode
from swarm_wire.errors import Undecodable

_SESSIONS = "claude-session:"
_OTHERS_ARE_IDLE_SECONDS = 24 * 3600
_FLUSH_SECONDS = 1
_MAX_SEARCHED_BYTES = 16 * 2**20


class Bookmark(Payload, frozen=True):
    session: str | None = None
    last_answered: str | None = None
    """The entry that ended the last good turn."""
    last_kept: str | None = None
    """The last entry worth keeping: that one, or later work of a turn that was cut short."""
    rewind: bool = False
    """Whether the next process must forget what came after `last_kept`; with None, everything."""
    overflowed: bool = False
    """The last conversation was dropped, for that reason or another, and the model must be told."""


class _Made(Payload, frozen=True):
    """A session that is ours to delete, once no bookmark names it."""

    session: str
    folder: str
    bookmark: str
    """Its name in the journal."""
    at: float


class Bookmarked:
    """One conversation. Is a `Memory`."""

    def __init__(
        self,
        spec: Spec,
        journal: Journal,
        sandbox: Sandbox,
        prefix: str,
        end_process: Callable[[], Awaitable[None]],
    ) -> None:
        self._spec = spec
        self._journal = journal
        self._sandbox = sandbox
        self._prefix = prefix
        self._end_process = end_process
        self._name = ""
        self._rewrites = 0
        self._searched = 0
        self.locate()

    def locate(self) -> None:
        """A session is in one config dir, and a run with another must not make us forget it.

        But it follows the agent into its sandbox, and out again.
        """
        isolated = self._sandbox.kind.isolates
        here, there = (config_dir(self._spec, isolated=one) for one in (isolated, not isolated))
        name, other_name = (f"{self._prefix}claude-conversation:{one}" for one in (here, there))
        if name == self._name:
            return
        self._name, self._folder, self.sessions = name, here, SessionFiles(self._spec, here)
        if other := self._journal.load(other_name, Bookmark):
            if other.session and (path := SessionFiles(self._spec, there).find(other.session)):
                # It would otherwise start anew, and say so.
                with suppress(OSError), self.sessions.files.open(path) as file:
                    self.sessions.put(other.session, path.parent.name, file)
            with self._journal.transaction():
                self._journal.save(name, other)
                self._journal.save(other_name, None)
        self.bookmark = self._journal.load(name, Bookmark) or Bookmark()

    def set(self, bookmark: Bookmark) -> None:
        if bookmark == self.bookmark:
            return
        # Claude Code does not sync the file that it points into.
        with self._journal.unsynced():
            if bookmark.session != self.bookmark.session:
                for session in filter(None, (self.bookmark.session, bookmark.session)):
                    self._own(session)
            self._journal.save(self._name, bookmark)
        self.bookmark = bookmark

    def new_session(self) -> str:
        with self._journal.unsynced():
            self._own(session := str(uuid.uuid4()))
        return session

    def ways_to_resume(self) -> list[tuple[str | None, str | None]]:
        """The best first. After a kill, the file may lack the entry or not exist."""
        now = self.bookmark
        session, entry, rewind = now.session, now.last_kept, now.rewind
        ways: list[tuple[str | None, str | None]] = []
        if session and rewind and entry:
            ways.append((session, entry))
        if session and (entry or not rewind):
            ways.append((session, None))
        return [*ways, (None, None)]

    def on_entry(self, session: str, entry: str) -> None:
        """The model or a tool has spoken, so a crash now leaves something to resume."""
        before = self.bookmark
        last_answered = before.last_answered if session == before.session else None
        self.set(Bookmark(session, last_answered, entry))

    def on_ending(self, ending: Ending) -> None:
        """Claude Code keeps a prompt that got no answer. After a failure it would fail every later
        turn too, and through a long outage it would pile up.
        """
        now = self.bookmark
        if ending is Ending.ANSWERED:
            self.set(replace(now, last_answered=now.last_kept))
        elif ending is Ending.OVERFLOW:
            self.set(Bookmark(overflowed=True))
        elif ending is Ending.FAILED:
            self.set(replace(now, last_kept=now.last_answered, rewind=True))
        else:
            self.set(replace(now, rewind=True))

    async def until_written(self, call_id: str) -> None:
        """Claude Code writes its file ten times a second. This waits for that call's result."""
        wanted = b'"tool_use_id":' + encode(call_id)
        with anyio.move_on_after(_FLUSH_SECONDS):
            while True:
                with suppress(OSError):
                    size = (self.glance() or Glance(0, 0, "")).size
                    start = max(min(self._searched, size), size - _MAX_SEARCHED_BYTES)
                    if (at := self.read(start, size - start).find(wanted)) >= 0:
                        self._searched = start + at
                        return
                await anyio.sleep(0.01)

    async def tidy(self) -> None:
        """While no process of its own runs."""
        now, self._searched = self.bookmark, 0
        if now.session:
            needed = list(filter(None, (now.last_answered, now.last_kept)))
            await anyio.to_thread.run_sync(self.sessions.trim, now.session, needed)
            self._rewrites += 1
        for made in self._journal.load_all(_SESSIONS, _Made):
            # Another conversation may have begun one, and have yet to hear from the model.
            is_idle = (
                made.bookmark == self._name or time.time() - made.at > _OTHERS_ARE_IDLE_SECONDS
            )
            named = (self._journal.load(made.bookmark, Bookmark) or Bookmark()).session
            if is_idle and named != made.session:
                SessionFiles(self._spec, made.folder).remove(made.session)
                with self._journal.unsynced():
                    self._journal.save(f"{_SESSIONS}{made.folder}:{made.session}", None)

    def glance(self) -> Glance | None:
        now = self.bookmark
        if path := self.sessions.find(now.session):
            with suppress(OSError), self.sessions.files.open(path) as file:
                about = os.fstat(file.fileno())
                edition = now.session, about.st_ino, self._rewrites
                return Glance(edition, about.st_size, encode(now).decode())
        return Glance(None, 0, encode(now).decode()) if now.overflowed else None

    def read(self, offset: int, size: int) -> bytes:
        if (path := self.sessions.find(self.bookmark.session)) is None:
            raise FileNotFoundError("its conversation's file is gone")
        with self.sessions.files.open(path) as file:
            return os.pread(file.fileno(), size, offset)

    async def adopt(self, content: bytes, bookmark: str) -> None:
        await self._end_process()
        theirs = decode(bookmark or "{}", Bookmark)
        if theirs.session:
            if not SESSION.fullmatch(theirs.session):
                raise Undecodable("it names no session")
            await import_in_a_thread("claude_agent_sdk")
            from claude_agent_sdk import project_key_for_directory

            whole_lines = content[: content.rfind(b"\n") + 1]
            project = project_key_for_directory(self._spec.workdir)
            self.sessions.put(theirs.session, project, whole_lines)
        self.set(theirs)
        await self.tidy()

    def _own(self, session: str) -> None:
        made = _Made(session, self._folder, self._name, time.time())
        self._journal.save(f"{_SESSIONS}{self._folder}:{session}", made)
