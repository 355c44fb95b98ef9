"""Follows a session's file while a person has it, for the bookmark and for the transcript."""

import json
import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hive_agent.harness.claude.bookmark import Bookmark, Bookmarked
from hive_agent.harness.claude.conversation_files import SESSION, lines
from hive_agent.harness.claude.exchange import text_of
from hive_agent.harness.protocol import Person
from swarm_wire.agent_events import EventType
from swarm_wire.codec import Moment, Payload, decode
from swarm_wire.errors import Undecodable
from swarm_wire.names import OPERATOR

# How it records a slash command, a `!` command, and what those print.
_MARKUP = re.compile(r"<(command-\w+|bash-\w+|local-command-\w+)>(.*?)</\1>", re.DOTALL)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_MAX_TOLD_BYTES = 2**16


class _Told(Payload, frozen=True):
    session_id: str
    source: str = ""


class _Block(Payload, frozen=True):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: str | list[dict[str, Any]] | None = None
    is_error: bool | None = None


class _Message(Payload, frozen=True):
    content: str | list[_Block]


class _Entry(Payload, frozen=True, rename="camel"):
    type: str
    uuid: str
    message: _Message
    timestamp: Moment | None = None
    is_meta: bool = False
    is_sidechain: bool = False
    is_compact_summary: bool = False
    is_api_error_message: bool = False


class Overhearing:
    def __init__(self, kept: Bookmarked, person: Person, told: Path) -> None:
        """`told` is where a hook writes which session has begun."""
        self._kept = kept
        self._person = person
        self._told = told
        kept.sessions.files.remove(told)
        self._session = kept.bookmark.session
        self._offset = self._size()
        self._is_borrowed = False
        self._heard_until = self._is_old_until = datetime.now(UTC)

    def look(self) -> None:
        self._read_on()
        with suppress(OSError, Undecodable), self._kept.sessions.files.open(self._told) as file:
            told = decode(file.read(_MAX_TOLD_BYTES), _Told)
            if told.session_id != self._session and SESSION.fullmatch(told.session_id):
                self._follow(told)

    def finish(self) -> None:
        """The agent goes on in a copy of a borrowed session, since it trims and deletes its own."""
        self.look()
        if self._is_borrowed and (path := self._kept.sessions.find(self._session)):
            with suppress(OSError), self._kept.sessions.files.open(path) as file:
                self._kept.sessions.put(copy := self._kept.new_session(), path.parent.name, file)
                self._kept.set(Bookmark(copy))

    def _follow(self, told: _Told) -> None:
        self._session, self._is_borrowed = told.session_id, told.source == "resume"
        # Not from its end, since the person may have spoken in it before we looked.
        self._offset, self._is_old_until = 0, self._heard_until
        if told.source == "clear":
            self._person.log(EventType.CONVERSATION_RESET, code="by_operator")
        self._mark(None)
        self._read_on()

    def _mark(self, entry: str | None) -> None:
        if not self._is_borrowed:
            self._kept.set(Bookmark(self._session, entry, entry))

    def _size(self) -> int:
        with suppress(OSError):
            return os.lstat(self._kept.sessions.find(self._session) or "").st_size
        return 0

    def _read_on(self) -> None:
        if path := self._kept.sessions.find(self._session):
            with suppress(OSError), self._kept.sessions.files.open(path) as file:
                file.seek(self._offset)
                for line in lines(file):
                    if line.endswith(b"\n"):
                        self._offset = file.tell()
                        with suppress(Undecodable):
                            self._hear(decode(line, _Entry))

    def _hear(self, entry: _Entry) -> None:
        is_old = not entry.timestamp or entry.timestamp <= self._is_old_until
        if entry.is_sidechain or (self._is_borrowed and is_old):
            return
        self._heard_until = max(self._heard_until, entry.timestamp or self._heard_until)
        self._mark(entry.uuid[:64])
        if entry.is_meta or entry.is_compact_summary:
            return
        content, log = entry.message.content, self._person.log
        for block in [_Block("text", content)] if isinstance(content, str) else content:
            if block.type == "tool_use":
                text = json.dumps(block.input, ensure_ascii=False)
                log(EventType.TOOL_CALL, tool=block.name, text=text, call=block.id)
            elif block.type == "tool_result":
                code, text = "error" if block.is_error else None, text_of(block.content)
                log(EventType.TOOL_RESULT, call=block.tool_use_id, code=code, text=text)
            elif block.text and entry.type == "user":
                self._hear_the_person(block.text)
            elif block.text:
                log(
                    EventType.WARNING if entry.is_api_error_message else EventType.SAID,
                    text=block.text,
                )

    def _hear_the_person(self, text: str) -> None:
        typed, printed = text, ""
        if _MARKUP.match(text):
            parts = dict(_MARKUP.findall(text))
            typed = f"{parts.get('command-name', '')} {parts.get('command-args', '')}".strip()
            typed = f"!{parts['bash-input']}" if "bash-input" in parts else typed
            printed = "".join(one for tag, one in parts.items() if tag.endswith(("out", "err")))
        if typed:
            self._person.log(EventType.TAKEN, sender=OPERATOR, mode="attach", text=typed)
        if printed:
            self._person.log(EventType.TAKEN, mode="attach", notice=_COLOUR.sub("", printed))
