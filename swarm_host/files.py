"""Reads files as people save them, and writes ours so that a crash leaves the old or the new."""

import codecs
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from swarm_wire.errors import SwarmError


def read_text(path: Path, max_bytes: int, check: Callable[[int], None] = lambda _: None) -> str:
    """Forgives a byte-order mark, UTF-16 that has one, and any line ending. May raise `OSError`.

    `check` is given the descriptor of the open file.
    """
    # Without O_NONBLOCK, a named pipe in the file's place would hang the reader.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        check(file.fileno())
        raw = file.read(max_bytes + 1) or b""
    if len(raw) > max_bytes:
        raise SwarmError(f"{path} is larger than {max_bytes} bytes")
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise SwarmError(f"{path}, line {line}: not UTF-8", "save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def make_private_dir(path: Path) -> None:
    if not path.is_dir():
        make_private_dir(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        hand_over(path)


def hand_over(path: Path) -> None:
    """What `sudo` makes in a service's private folder must be the service's to read."""
    if os.geteuid() == 0 and not (parent := path.parent.stat()).st_mode & 0o077:
        with suppress(OSError):
            os.lchown(path, parent.st_uid, parent.st_gid)


def write_text(path: Path, text: str, mode: int = 0o600) -> None:
    with replacing(path, mode) as file:
        file.write(text.encode())


@contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[BinaryIO]:
    """The file takes the place of `path` if the block ends well."""
    path = path.resolve()  # Keeps a symbolic link a link.
    make_private_dir(path.parent)
    descriptor, scratch = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        hand_over(Path(scratch))
        Path(scratch).replace(path)
    finally:
        Path(scratch).unlink(missing_ok=True)
