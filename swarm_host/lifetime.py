"""How long tasks live: as long as a block, or until the process is told to stop."""

import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """Its tasks are cancelled when the block ends, and a lone failure is raised as itself."""
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
            tasks.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        failure = group.exceptions[0]
    else:
        return
    raise failure


async def until_signalled(work: Callable[[], Awaitable[None]]) -> None:
    """Cancels `work` on Ctrl-C, SIGTERM or a hang-up, and lets it clean up."""
    stop = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # Not under nohup.
        stop.append(signal.SIGHUP)
    with anyio.open_signal_receiver(*stop) as signals:
        async with task_group() as tasks:

            async def watch() -> None:
                await anext(signals)
                tasks.cancel_scope.cancel()

            tasks.start_soon(watch)
            await work()
