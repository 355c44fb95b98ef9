"""`down`, and the end of it that is in `up`.

They meet on a named pipe, and no process id is ever used. So a request can reach nobody but the
`up` of that directory, and the kernel says whether there is one.
"""

import asyncio
import errno
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import anyio

from swarm_host.files import hand_over
from swarm_host.layout import SwarmDir
from swarm_host.locks import is_locked
from swarm_wire.errors import SwarmError

_log = logging.getLogger(__name__)

_STOP, _HURRY, _STILL_THERE = b"s", b"h", b"?"


@contextmanager
def obeying_down(
    swarm: SwarmDir, stop: Callable[[], None], hurry: Callable[[], None]
) -> Iterator[None]:
    """Call it under the `up_lock`, and once: the pipe stays open until this process ends."""
    try:
        swarm.up_pipe.unlink(missing_ok=True)
        os.mkfifo(swarm.up_pipe, 0o600)
        hand_over(swarm.up_pipe)
        # For writing too, or it would be at its end whenever no `down` has it open.
        pipe = os.open(swarm.up_pipe, os.O_RDWR | os.O_NONBLOCK)
    except OSError as error:
        _log.warning(
            "`down` will not work, but SIGTERM does: %s: %s", swarm.up_pipe, error.strerror
        )
        pipe = None
    if pipe is None:
        yield
        return

    def obey() -> None:
        requests = os.read(pipe, 4096)
        if _HURRY in requests:
            hurry()
        if _STOP in requests:
            stop()

    asyncio.get_running_loop().add_reader(pipe, obey)
    try:
        yield
    finally:
        asyncio.get_running_loop().remove_reader(pipe)


def is_up(swarm: SwarmDir) -> bool:
    if (pipe := _open(swarm)) is not None:
        os.close(pipe)
    return pipe is not None


async def stop_up(swarm: SwarmDir, *, now: bool = False) -> bool:
    """Returns once `up` has ended, and says whether there was one. `now` cuts turns short."""
    if (pipe := _open(swarm)) is None:
        if is_locked(swarm.up_lock):
            raise SwarmError(
                f"what runs for {swarm.root} is no `up` that `down` can reach",
                "if it is `broker` or `demo`, stop it with Ctrl-C or SIGTERM",
            )
        return False
    request = _STOP + _HURRY * now
    try:
        while True:
            with suppress(BlockingIOError):
                os.write(pipe, request)
                request = _STILL_THERE
            await anyio.sleep(0.05)
    except BrokenPipeError:
        return True
    finally:
        os.close(pipe)


def _open(swarm: SwarmDir) -> int | None:
    if not swarm.up_pipe.is_fifo():
        return None
    try:
        return os.open(swarm.up_pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno in (errno.ENXIO, errno.ENOENT):  # Nobody reads it.
            return None
        raise
