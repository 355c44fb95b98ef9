"""File locks, which the kernel frees when their holder dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from swarm_host.files import make_private_dir
from swarm_wire.errors import SwarmError


class Locked(SwarmError):
    pass


@contextmanager
def locked(path: Path, complaint: str) -> Iterator[None]:
    """Raises `Locked(complaint)` at once if another holds it."""
    make_private_dir(path.parent)
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Locked(complaint) from None
        yield
    finally:
        os.close(descriptor)
