"""Reads and writes in a folder where the agent may have put a link in the place of anything."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

_FOLDER = os.O_RDONLY | os.O_DIRECTORY


@dataclass(frozen=True)
class AgentsFiles:
    """No link below `root` is followed. Each method may raise `OSError`."""

    root: Path

    def open(self, path: Path) -> BinaryIO:
        with self._folder(path.parent) as folder:
            # Without O_NONBLOCK, a named pipe would hang the reader.
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            descriptor = os.open(path.name, flags, dir_fd=folder)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(f"{path} is not a file")
        return os.fdopen(descriptor, "rb")

    def write(self, path: Path, pieces: Iterable[bytes]) -> None:
        """Whatever was there stays until the new file is whole."""
        scratch = f".{secrets.token_hex(8)}"
        with self._folder(path.parent, create=True) as folder:
            descriptor = os.open(
                scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder
            )
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.writelines(pieces)
                os.replace(scratch, path.name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(scratch, dir_fd=folder)

    def entries(self, path: Path) -> dict[str, os.stat_result]:
        with self._folder(path) as folder, os.scandir(folder) as found:
            return {one.name: one.stat(follow_symlinks=False) for one in found}

    def remove(self, path: Path) -> None:
        """A file or a folder, if it is there."""
        with suppress(FileNotFoundError), self._folder(path.parent) as folder:
            if stat.S_ISDIR(os.lstat(path.name, dir_fd=folder).st_mode):
                shutil.rmtree(path.name, dir_fd=folder)
            else:
                os.unlink(path.name, dir_fd=folder)

    @contextmanager
    def _folder(self, path: Path, *, create: bool = False) -> Iterator[int]:
        start = self.root if path.is_relative_to(self.root) else path
        if create:
            start.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(start, _FOLDER)
        try:
            for name in path.relative_to(start).parts:
                if create:
                    _make_folder(name, descriptor)
                outer, descriptor = (
                    descriptor,
                    os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=descriptor),
                )
                os.close(outer)
            yield descriptor
        finally:
            os.close(descriptor)


def _make_folder(name: str, within: int) -> None:
    with suppress(FileNotFoundError):
        if stat.S_ISLNK(os.lstat(name, dir_fd=within).st_mode):
            os.unlink(name, dir_fd=within)
    with suppress(FileExistsError):
        os.mkdir(name, 0o700, dir_fd=within)
