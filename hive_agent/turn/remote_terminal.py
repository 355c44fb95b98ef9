"""A pseudo-terminal on this hive, joined to a person's. `swarm_wire/agent_terminal.py` says how."""

import os
import signal
import termios
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from hive_agent.sandbox import bounds
from swarm_host.lifetime import task_group
from swarm_wire.agent_terminal import MAX_BYTES, PATIENCE_SECONDS, FromAgent, Keys, Report
from swarm_wire.client.link import Link
from swarm_wire.codec import decode, encode
from swarm_wire.errors import BrokerAway, SwarmError, Undecodable

_RETRY_SECONDS = 0.25


class PersonLeft(Exception):
    pass


class RemoteTerminal:
    def __init__(self, link: Link, subject: str) -> None:
        self._link = link
        self._subject = subject
        self.last = Keys(80, 24, "xterm")

    async def tell(self, message: FromAgent) -> Keys:
        """Raises `PersonLeft`."""
        with anyio.move_on_after(PATIENCE_SECONDS):
            while True:
                with suppress(BrokerAway, Undecodable):
                    reply = await self._link.request(self._subject, encode(message))
                    self.last = decode(reply.data, Keys)
                    break
                await anyio.sleep(_RETRY_SECONDS)
            if not self.last.leaving:
                return self.last
        raise PersonLeft

    async def end(self, problem: str | None) -> None:
        with anyio.move_on_after(1, shield=True), suppress(SwarmError):
            await self._link.request(
                self._subject, encode(FromAgent(Report.ENDED, problem=problem))
            )

    async def run(self, command: Sequence[str], variables: Mapping[str, str], cwd: Path) -> int:
        """The command must end what it has started when it gets SIGTERM. Raises `PersonLeft`."""
        ours, theirs = os.openpty()
        try:
            os.set_blocking(ours, False)
            termios.tcsetwinsize(ours, (self.last.rows, self.last.columns))
            try:
                streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
                process = await anyio.open_process(
                    command,
                    cwd=cwd,
                    env=variables,
                    start_new_session=True,
                    **streams,  # type: ignore[arg-type]
                )
            finally:
                os.close(theirs)
            try:
                async with task_group() as tasks:
                    tasks.start_soon(self._pass_keys, ours, process.pid)
                    await self._pass_output(ours)
                return await process.wait()
            finally:
                with anyio.CancelScope(shield=True):
                    with suppress(ProcessLookupError):
                        process.terminate()
                    await process.aclose()
        finally:
            os.close(ours)

    async def _pass_output(self, terminal: int) -> None:
        """Until no process has the other end."""
        while True:
            await anyio.wait_readable(terminal)
            try:
                output = os.read(terminal, MAX_BYTES)
            except BlockingIOError:
                continue
            except OSError:
                return
            if not output:
                return
            await self.tell(FromAgent(Report.OUTPUT, output))

    async def _pass_keys(self, terminal: int, root: int) -> None:
        received = 0
        while True:
            keys = await self.tell(FromAgent(Report.WANTS_KEYS, received=received))
            received += len(keys.typed)
            with suppress(OSError, termios.error):  # The program has just ended.
                if termios.tcgetwinsize(terminal) != (keys.rows, keys.columns):
                    termios.tcsetwinsize(terminal, (keys.rows, keys.columns))
                    # A sandbox has no controlling terminal, so the kernel tells nobody.
                    bounds.signal_all(root, signal.SIGWINCH)
                typed = keys.typed
                while typed:
                    await anyio.wait_writable(terminal)
                    with suppress(BlockingIOError):
                        typed = typed[os.write(terminal, typed) :]
