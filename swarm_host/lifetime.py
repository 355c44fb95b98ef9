"""How long tasks live: as long as a block, or until the process is told to stop."""

import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup

FINISH_SIGNAL = signal.SIGUSR1
"""Asks `hive-agent run` to start no more turns, and to exit once those that run have ended."""


@asynccontextmanager
async def task_group(*, wait: bool = False) -> AsyncIterator[TaskGroup]:
    """Unless it is to `wait`, its tasks end with the block. A lone failure is raised as itself."""
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
            if not wait:
                tasks.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        failure = group.exceptions[0]
    else:
        return
    raise failure


async def until_signalled(
    work: Callable[[], Awaitable[None]],
    *,
    first: Callable[[], None] | None = None,
    again: Callable[[], None] | None = None,
) -> None:
    """Cancels `work` on Ctrl-C, SIGTERM or a hang-up, and lets it clean up.

    `first` is called on the first signal in place of that, and `again` on each one after it.
    """
    stop = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # Not under nohup.
        stop.append(signal.SIGHUP)
    working = anyio.CancelScope()
    with anyio.open_signal_receiver(*stop) as signals:
        async with task_group() as tasks:

            async def watch() -> None:
                await anext(signals)
                (first or working.cancel)()
                async for _ in signals:
                    (again or working.cancel)()

            tasks.start_soon(watch)
            with working:
                await work()
