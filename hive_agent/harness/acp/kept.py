"""Which of an ACP agent's sessions is the conversation, and the files that hold it.

Each conversation has a folder in the agent's home. At each start that is emptied of all but the
session, so nothing that the agent has written there configures its next process.
"""

import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote, unquote

from msgspec.structs import replace

from hive_agent.core.agents_files import AgentsFiles
from hive_agent.core.journal import Journal
from hive_agent.core.memory import Glance
from hive_agent.core.spec import Spec
from hive_agent.harness.acp.preset import Preset
from swarm_wire.codec import Payload, decode, encode
from swarm_wire.errors import Undecodable

_PIECE_BYTES = 2**20


class Bookmark(Payload, frozen=True):
    session: str | None = None
    file: str | None = None
    """In the conversation's folder, if there is one to carry."""
    has_answered: bool = False
    role: str | None = None
    """A digest of the last one that it was told."""
    overflowed: bool = False
    """The last conversation was dropped, and the model must be told."""


class Kept:
    """Is a `Memory`. Each method may raise `OSError`."""

    def __init__(
        self,
        spec: Spec,
        journal: Journal,
        preset: Preset,
        prefix: str,
        end_process: Callable[[], Awaitable[None]],
    ) -> None:
        self._journal = journal
        self._preset = preset
        self._end_process = end_process
        self._name = f"{prefix}{spec.kind.name}-conversation"
        self.files = AgentsFiles(spec.home)
        self.folder = spec.home / ".conversations" / quote(self._name, safe="")
        self.bookmark = journal.load(self._name, Bookmark) or Bookmark()
        self._rewrites = 0

    def set(self, bookmark: Bookmark) -> None:
        if bookmark != self.bookmark:
            self._journal.save(self._name, bookmark)
            self.bookmark = bookmark

    def tidy(self) -> None:
        """While no process of its own runs. The folders of subagents that have ended go too."""
        self._journal.save(self._name, self.bookmark)
        with suppress(FileNotFoundError):
            for name in self.files.entries(self.folder.parent):
                if self._journal.load(unquote(name), Bookmark) is None:
                    self.files.remove(self.folder.parent / name)
        self._clear(self.folder, self._session_files())

    @property
    def resumable(self) -> str | None:
        """The session, unless its files are known to be missing."""
        is_gone = self._preset.conversation and not self._session_files()
        return None if is_gone else self.bookmark.session

    def copy_to(self, files: AgentsFiles, folder: Path) -> str | None:
        """For a side conversation. Returns the session, if there is one to go on from."""
        session, found = self.bookmark.session, self._session_files()
        for path in found:
            with suppress(FileNotFoundError), self.files.open(path) as file:
                files.write(folder / path.relative_to(self.folder), _pieces(file, self._end(file)))
        return session if found else None

    def cut_back(self, to: Glance | None) -> None:
        """While no process of its own runs. A file that it has rewritten since is left."""
        path, now = self._file(), self.glance()
        if not (to and to.size):
            self.set(Bookmark(overflowed=self.bookmark.overflowed))
        elif path and now and now.edition == to.edition:
            with self.files.open(path) as file:
                self.files.write(path, _pieces(file, self._end(file, to.size)))
            self._rewrites += 1

    def glance(self) -> Glance | None:
        with suppress(OSError):
            if path := self._file():
                with self.files.open(path) as file:
                    about = os.fstat(file.fileno())
                edition = self.bookmark.session, about.st_ino, self._rewrites
                return Glance(edition, about.st_size, encode(self.bookmark).decode())
        # Of one that cannot be carried, the next hive at least learns that it has been lost.
        stays_here = self.bookmark.session and not self._preset.only_appends
        is_known = stays_here or self.bookmark.overflowed
        return Glance(None, 0, encode(self.bookmark).decode()) if is_known else None

    def read(self, offset: int, size: int) -> bytes:
        if (path := self._file()) is None:
            raise FileNotFoundError("its conversation's file is gone")
        with self.files.open(path) as file:
            return os.pread(file.fileno(), size, offset)

    async def adopt(self, content: bytes, bookmark: str) -> None:
        await self._end_process()
        theirs = decode(bookmark or "{}", Bookmark)
        if theirs.file and not self._is_a_sessions(theirs.file):
            raise Undecodable("it names no session's file")
        if theirs.file or theirs.session != self.bookmark.session:
            self.files.remove(self.folder)
        self._rewrites += 1
        self.set(theirs)
        if theirs.file:
            self.files.write(self.folder / theirs.file, [content[: content.rfind(b"\n") + 1]])

    def _file(self) -> Path | None:
        """The program makes it only as the first turn begins."""
        if self._preset.only_appends and not self.bookmark.file:
            for path in self._session_files()[:1]:
                self.set(replace(self.bookmark, file=str(path.relative_to(self.folder))))
        return self.folder / self.bookmark.file if self.bookmark.file else None

    def _session_files(self) -> list[Path]:
        if not (session := self.bookmark.session):
            return []
        found = [self.folder]
        patterns = [Path(one.format(session=session)).parts for one in self._preset.conversation]
        return [path for parts in patterns for path in self._matching(found, parts)]

    def _matching(self, found: list[Path], parts: tuple[str, ...]) -> list[Path]:
        for part in parts:
            found = [
                one / name for one in found for name in self._names(one) if fnmatchcase(name, part)
            ]
        return found

    def _is_a_sessions(self, name: str) -> bool:
        path = Path(name)
        patterns = (Path(one.format(session="*")) for one in self._preset.conversation)
        is_inside = not (path.is_absolute() or ".." in path.parts)
        return is_inside and any(path.match(str(one)) for one in patterns)

    def _names(self, folder: Path) -> list[str]:
        with suppress(OSError):
            return sorted(self.files.entries(folder))
        return []

    def _clear(self, folder: Path, but: list[Path]) -> None:
        for path in (folder / name for name in self._names(folder)):
            if any(path in one.parents for one in but):
                self._clear(path, but)
            elif path not in but:
                self.files.remove(path)

    def _end(self, file: BinaryIO, at_most: int | None = None) -> int:
        """In a file of lines, the end of the last whole one."""
        end = os.fstat(file.fileno()).st_size
        end = min(end, at_most or end)
        while self._preset.only_appends and end:
            start = max(end - _PIECE_BYTES, 0)
            if (at := os.pread(file.fileno(), end - start, start).rfind(b"\n")) >= 0:
                return start + at + 1
            end = start
        return end


def _pieces(file: BinaryIO, size: int) -> Iterator[bytes]:
    while size > 0 and (piece := file.read(min(size, _PIECE_BYTES))):
        size -= len(piece)
        yield piece
