"""The files in which Claude Code keeps its conversations: one for each session, of JSON lines."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec

from hive_agent.core.agents_files import AgentsFiles
from hive_agent.core.spec import Spec
from swarm_wire.codec import Payload, decode
from swarm_wire.errors import Undecodable

SESSION = re.compile(r"[0-9a-f-]{36}")

_BOUNDARY = b'"subtype":"compact_boundary"'
_MAX_LINE_BYTES = 64 * 2**20


class _Preserved(Payload, frozen=True, rename="camel"):
    uuids: tuple[str, ...] = ()
    all_uuids: tuple[str, ...] = ()


class _Compaction(Payload, frozen=True, rename="camel"):
    preserved_messages: _Preserved | None = None
    preserved_segment: msgspec.Raw = msgspec.Raw()


class _Entry(Payload, frozen=True, rename="camel"):
    uuid: str | None = None
    subtype: str | None = None
    is_sidechain: bool = False
    compact_metadata: _Compaction = _Compaction()


def config_dir(spec: Spec, *, isolated: bool) -> str:
    if isolated:
        return str(spec.home / ".claude")
    environment = os.environ | spec.config.env
    return environment.get("CLAUDE_CONFIG_DIR") or f"{environment.get('HOME')}/.claude"


class SessionFiles:
    """Those of one config dir. In the agent's own home, they are the agent's to forge."""

    def __init__(self, spec: Spec, folder: str) -> None:
        self.files = AgentsFiles(spec.home)
        self._projects = spec.workdir / folder / "projects"
        self._last_found = Path()

    def find(self, session: str | None) -> Path | None:
        """If the workdir has changed, it may be under the name of the earlier one."""
        name = f"{session}.jsonl"
        if not (self._last_found.name == name and os.path.lexists(self._last_found)):
            found = self._all_of(session or "")
            self._last_found = max(found, key=_modified, default=Path())
        return self._last_found if self._last_found.name else None

    def put(self, session: str, project: str, content: bytes | BinaryIO) -> None:
        """Raises `OSError`."""
        target = self._projects / project / f"{session}.jsonl"
        self.files.write(target, [content] if isinstance(content, bytes) else lines(content))
        for other in set(self._all_of(session)) - {target}:
            self.files.remove(other)

    def remove(self, session: str) -> None:
        """With the long tool results that lie beside it."""
        for path in self._all_of(session):
            with suppress(OSError):
                self.files.remove(path.with_suffix(""))
                self.files.remove(path)

    def trim(self, session: str, needed: Collection[str]) -> None:
        """Drops what the last compaction has replaced, unless a `needed` entry is in that."""
        if path := self.find(session):
            with suppress(OSError), self.files.open(path) as file:
                start, preserved = _last_compaction(file)
                kept = partial(_kept, file, start, preserved)
                if start and set(needed) <= {_entry(line).uuid for line in kept()}:
                    self.files.write(path, kept())

    def cut_after(self, session: str, entry: str) -> None:
        if path := self.find(session):
            with suppress(OSError), self.files.open(path) as file:
                ends = [file.tell() for line in lines(file) if _entry(line).uuid == entry]
                if ends:
                    file.seek(0)
                    self.files.write(path, [file.read(ends[-1])])

    def _all_of(self, session: str) -> list[Path]:
        return list(self._projects.glob(f"*/{session}.jsonl")) if SESSION.fullmatch(session) else []


def lines(file: BinaryIO) -> Iterator[bytes]:
    return iter(partial(file.readline, _MAX_LINE_BYTES), b"")


def _last_compaction(file: BinaryIO) -> tuple[int, set[str]]:
    """Where it is, and the entries before it that it keeps. 0 if there is nothing to drop."""
    start, preserved, offset = 0, set[str](), 0
    for line in lines(file):
        if _BOUNDARY in line and (entry := _entry(line)).subtype == "compact_boundary":
            about = entry.compact_metadata
            kept, segment = about.preserved_messages, about.preserved_segment
            # One that names only the ends of what it keeps is of another release.
            if not entry.is_sidechain and (kept or not segment):
                start, preserved = offset, {*kept.uuids, *kept.all_uuids} if kept else set()
        offset += len(line)
    file.seek(0)
    while file.tell() < start:
        if _entry(file.readline(_MAX_LINE_BYTES)).uuid not in preserved:
            return start, preserved
    return 0, preserved


def _kept(file: BinaryIO, start: int, preserved: set[str]) -> Iterator[bytes]:
    file.seek(0)
    return (one for one in lines(file) if file.tell() > start or _entry(one).uuid in preserved)


def _entry(line: bytes) -> _Entry:
    try:
        return decode(line, _Entry)
    except Undecodable:
        return _Entry()


def _modified(path: Path) -> float:
    with suppress(OSError):
        return path.lstat().st_mtime
    return 0
