"""File locks, which the kernel frees when their holder dies."""

import fcntl
import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import anyio

from swarm_host.files import hand_over, make_private_dir
from swarm_wire.errors import SwarmError


class Locked(SwarmError):
    pass


@contextmanager
def locked(path: Path, problem: str, mend: str | None = None) -> Iterator[None]:
    """Raises `Locked` at once if another holds it."""
    make_private_dir(path.parent)
    is_new = not path.exists()
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    if is_new:
        hand_over(path)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Locked(problem, mend) from None
        yield
    finally:
        os.close(descriptor)


@asynccontextmanager
async def locked_within(
    seconds: float, path: Path, problem: str, mend: str | None = None
) -> AsyncIterator[None]:
    """Waits that long for another to let go."""
    give_up = time.monotonic() + seconds
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(locked(path, problem, mend))
                break
            except Locked:
                if time.monotonic() > give_up:
                    raise
                await anyio.sleep(0.02)
        yield


def is_locked(path: Path) -> bool:
    """It takes a shared lock for a moment, so the holder must come by `locked_within`."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
