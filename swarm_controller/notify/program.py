"""Runs a program for one notification, with no shell between."""

import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import anyio

from swarm_host import process_tree
from swarm_host.config import credentials
from swarm_host.lifetime import task_group

_KEPT_BYTES = 4096


async def run(command: list[str], given: bytes, folder: Path) -> tuple[int, str]:
    """Returns its exit code and the last line of its stderr. Cancelling it kills its group."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not credentials.matches(name, credentials.FOR_ANY_MODEL)
    }
    with ExitStack() as stack:
        stdin = stack.enter_context(tempfile.TemporaryFile())
        stdin.write(given)
        stdin.seek(0)
        # A pipe of our own: asyncio would wait for a daemon that the program leaves behind on it.
        reading, writing = os.pipe()
        stack.callback(os.close, reading)
        stack.callback(os.close, writing)
        os.set_blocking(reading, False)
        said = bytearray()

        def read_some() -> None:
            with suppress(BlockingIOError):
                said[:] = (said + os.read(reading, 2**16))[-_KEPT_BYTES:]

        async def keep_reading() -> None:
            while True:
                read_some()
                await anyio.sleep(0.01)

        process = await anyio.open_process(
            [*process_tree.exec_prefix(), *command],
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            stderr=writing,
            cwd=folder,
            env=environment,
            start_new_session=True,
        )
        try:
            async with task_group() as tasks:
                tasks.start_soon(keep_reading)
                code = await process.wait()
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            with anyio.CancelScope(shield=True):
                await process.aclose()
        read_some()
    return code, said.decode(errors="replace").strip().rpartition("\n")[2]
