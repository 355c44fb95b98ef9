"""A backup's file: gzip of one JSON object a line. docs/reference/files.md describes it."""

import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeAlias

from swarm_host.files import replacing
from swarm_wire import (
    agent_control,
)
from swarm_wire.codec import Moment, Payload, decode, encode
from swarm_wire.errors import SwarmError, Undecodable
from swarm_wire.names import PATTERN
from swarm_wire.stores import SAVED, Store

VERSION = 2

_MAX_LINE_BYTES = 64 * 2**20
_FILES = re.compile(
    rf"swarm\.toml|keys/(controller\.key|system\.key|ca\.key|ca\.crt|(agents|observers)/{PATTERN}\.key)"
)


class Start(Payload, frozen=True, tag="hive-swarm-backup"):
    version: int
    created: Moment
    keys: bool


class File(Payload, frozen=True, tag="file"):
    path: str
    text: str

    def __post_init__(self) -> None:
        if not _FILES.fullmatch(self.path):
            raise ValueError(f"a backup cannot hold a file named {self.path[:80]!r}")


class Message(Payload, frozen=True, tag="message"):
    part: str
    agent: str
    at: Moment
    data: bytes
    subject_end: str | None = None
    """Of mail, memory and tasks: what follows the agent's name in its subject."""

    def __post_init__(self) -> None:
        if self.part not in SAVED:
            raise ValueError(f"a backup has no part named {self.part[:80]!r}")
        end = r"[\w-]{1,80}(\.[\w-]{1,64}){0,2}" if self.store.has_many_subjects else ""
        if not re.fullmatch(f"{PATTERN}|{agent_control.TEMPLATE_KEY}", self.agent):
            raise ValueError(f"{self.agent[:80]!r} is no agent's name")
        if not re.fullmatch(end, self.subject_end or "", re.ASCII):
            raise ValueError("a message has a subject that it cannot have")

    @property
    def store(self) -> Store:
        return SAVED[self.part][0]

    @property
    def subject(self) -> str:
        return self.store.subject(self.agent).partition("*")[0] + (self.subject_end or "")


class End(Payload, frozen=True, tag="end"):
    pass


class _Version(Payload, frozen=True):
    """The one thing that every format has in its first line."""

    version: int


Record: TypeAlias = Start | File | Message | End


@contextmanager
def writing(path: Path, start: Start) -> Iterator[Callable[[Record], object]]:
    """An earlier file of that name stays until the new one is whole."""
    with replacing(path) as file, gzip.GzipFile("", "wb", 6, file) as packed:
        packed.write(encode(start) + b"\n")
        yield lambda record: packed.write(encode(record) + b"\n")
        packed.write(encode(End()) + b"\n")


def records(path: Path) -> Iterator[Record]:
    """The first is a `Start`. Damage may show only at the end, so read it through before use."""
    record, number = None, 0
    try:
        with gzip.open(path) as packed:
            for number, line in enumerate(iter(partial(packed.readline, _MAX_LINE_BYTES), b"")):
                if number == 0 and (version := decode(line, _Version).version) > VERSION:
                    raise SwarmError(
                        f"{path} has format version {version} and this release reads {VERSION}",
                        "upgrade Hive Swarm",
                    )
                record = decode(line, Record if number else Start)  # type: ignore[arg-type]
                yield record
    except (gzip.BadGzipFile, zlib.error, EOFError, Undecodable) as error:
        what = "is damaged" if record else "is not a backup"
        raise SwarmError(f"{path} {what} ({error})", "give a file that `backup` wrote") from None
    if not isinstance(record, End):
        raise SwarmError(f"{path} is not a whole backup", "give a file that `backup` wrote")
