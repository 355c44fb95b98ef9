"""One run of a program: its command line, its variables, and its way to the gateway."""

import asyncio
import os
import shutil
import socket
import struct
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import anyio

from hive_agent.core.connections import accept, listen
from hive_agent.gateway.gateway import Session
from hive_agent.gateway.listening import serve
from hive_agent.sandbox import bounds
from hive_agent.sandbox.disarming import Disarming
from hive_agent.sandbox.open_turn import OpenTurns
from hive_agent.sandbox.policy import Policy
from hive_agent.sandbox.view import View

_LOOK_SECONDS = 0.5
_MAX_NOTES = 16


class Launch:
    """`Sandbox.prepare` makes one. Close it once the program has ended."""

    def __init__(
        self, folder: Path, session: Session, turns: OpenTurns, log: Callable[[str], None]
    ) -> None:
        self.folder = folder
        """For files that the program may read, and not write."""
        self.session = session
        self.command: list[str] = []
        self.environment: dict[str, str] = {}
        self.policy: Policy | None = None
        """None if it runs as the user."""
        self.has_own_tmp = False
        self._turns = turns
        self.ends_with_its_parent = False
        self.entered = False
        """Whether the sandbox came up."""
        self.log = log
        """Tells the operator what the sandbox has stopped."""
        self._guarded: dict[Path, int | None] = {}
        self._notes: dict[str, None] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._sockets = ExitStack()
        session.on_refusal = self.note

    @property
    def view(self) -> View:
        return View(self.policy, self.has_own_tmp)

    def note(self, text: str) -> None:
        """Tells the operator now, and the model with its next result."""
        if text not in self._notes and len(self._notes) < _MAX_NOTES:
            self._notes[text] = None
            self.log(text)

    def explain(self, output: str, workdir: Path) -> str:
        """What the sandbox has had to do with a command's output, if anything."""
        for why in self.view.explain(output, workdir):
            self.note(why)
        notes, self._notes = self._notes, {}
        return " ".join(notes)

    def listen_here(self) -> int:
        """On this machine's loopback. Returns the port."""
        listener = self._sockets.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._start(serve(self.session, listener))
        port: int = listener.getsockname()[1]
        return port

    def await_entry(self, ports: Sequence[int], memory_mb: int, processes: int) -> None:
        """`enter.py` will hand over a socket for each: the gateway's, then those to forward."""
        door = self._sockets.enter_context(listen(self.folder, "door", backlog=1))
        nested = self.policy.nested() if self.policy else []
        self._guarded = {path: _inode(path) for path in nested}
        self._start(self._attend(door, ports, memory_mb, processes))

    def begin_turn(self) -> None:
        if self.policy and self.policy.folders:
            self._turns.begin(self.folder, self.policy)

    def end_turn(self) -> None:
        self._turns.end(self.folder, self.note)

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
        self._sockets.close()
        self.end_turn()
        if self.policy:  # One that was made between turns would be taken for the operator's.
            list(Disarming(replace(self.policy, folders=[]), 0, 0).run())
        shutil.rmtree(self.folder, ignore_errors=True)

    def _start(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.append(asyncio.create_task(work))

    async def _attend(
        self, door: socket.socket, ports: Sequence[int], memory_mb: int, processes: int
    ) -> None:
        connection = await accept(door)
        door.close()  # Only the first to knock is `enter.py`.
        self.entered = True
        with connection:
            await anyio.wait_readable(connection)
            _, descriptors, *_ = socket.recv_fds(connection, 1, len(ports), socket.MSG_CMSG_CLOEXEC)
            pid = struct.unpack(
                "3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            )[0]
        for number, descriptor in enumerate(descriptors):
            listener = self._sockets.enter_context(socket.socket(fileno=descriptor))
            self._start(serve(self.session, listener, forward_to=ports[number] if number else None))
        if root := bounds.parent_of(pid):
            await self._watch(root, memory_mb, processes)

    async def _watch(self, root: int, memory_mb: int, processes: int) -> None:
        while True:
            await anyio.sleep(_LOOK_SECONDS)
            if why := bounds.enforce(root, memory_mb, processes):
                self.note(why)
            self._turns.go_on(self.folder)
            if made := next(
                filter(os.path.lexists, self.policy.absent if self.policy else ()), None
            ):
                self.note(f"The sandbox was ended, since git would read the new {made}.")
                return bounds.end(root)
            if self.has_lost_a_guard():
                if self.session.meter:
                    self.session.meter.was_halted = True
                self.note("The sandbox was ended, since a file that it guards was replaced.")
                return bounds.end(root)

    def has_lost_a_guard(self) -> bool:
        """The kernel drops a mount whose file is replaced from outside, as `git config` does."""
        return any(_inode(path) != inode for path, inode in self._guarded.items())


def _inode(path: Path) -> int | None:
    with suppress(OSError):
        return path.lstat().st_ino
    return None
