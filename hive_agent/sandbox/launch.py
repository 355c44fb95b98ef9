"""One run of a program: its command line, its variables, and its way to the gateway."""

import asyncio
import os
import re
import shutil
import socket
import struct
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import anyio

from hive_agent.gateway.gateway import Session
from hive_agent.gateway.listening import serve
from hive_agent.sandbox import bounds, new_repositories
from hive_agent.sandbox.bubblewrap import TMP
from hive_agent.sandbox.links import follow, within
from hive_agent.sandbox.policy import Access, Policy

_LOOK_SECONDS = 0.5
_MAX_NOTES = 8
_COMPLAINT = re.compile(
    r".*(Read-only file system|Permission denied|No such file|Device or resource busy"
    r"|not found|can't open|EROFS|EACCES|ENOENT|could not write config file).*"
)
_PATH = re.compile(r"(?<![\w./:~-])/[\w.@+-]+(?:/[\w.@+-]+)+|\.git/(?:hooks|config)")
_NO_NETWORK = re.compile(
    r"Network is unreachable|Temporary failure in name resolution|Could not resolve host"
    r"|EAI_AGAIN|ENETUNREACH"
)
_ITS_OWN = (Path("/proc"), Path("/dev"))


class Launch:
    """`Sandbox.prepare` makes one. Close it once the program has ended."""

    def __init__(self, folder: Path, session: Session, log: Callable[[str], None]) -> None:
        self.folder = folder
        """For files that the program may read, and not write."""
        self.session = session
        self.command: list[str] = []
        self.environment: dict[str, str] = {}
        self.policy: Policy | None = None
        """None if it runs as the user."""
        self.has_own_tmp = False
        self.guarded_folders: Sequence[Path] = ()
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

    def access(self, path: Path) -> Access:
        """As the program finds it."""
        if self.policy is None:
            return Access.WRITE
        real = follow(path).real
        if self.has_own_tmp and within(real.parent, TMP):
            top = TMP / real.parts[2]
            if not any(within(one, top) for one in self.policy.entries):
                return Access.WRITE
        return Access.WRITE if self.has_own_tmp and real == TMP else self.policy.access(real)

    def why_not(self, path: Path, *, to_write: bool) -> str | None:
        access = self.access(path)
        if access is Access.WRITE or (access is Access.READ and not to_write):
            return None
        if ".git" in path.parts and access is Access.READ:
            return f"The sandbox keeps {path} read-only, since git would run it outside."
        if access is Access.READ:
            return f"The sandbox keeps {path} read-only. The operator can name more in `add_dirs`."
        key = "add_dirs" if to_write else "read_dirs"
        return f"The sandbox hides {path}. The operator can name more folders in `{key}`."

    def note(self, text: str) -> None:
        """Tells the operator now, and the model with its next result."""
        if text not in self._notes and len(self._notes) < _MAX_NOTES:
            self._notes[text] = None
            self.log(text)

    def explain(self, output: str, workdir: Path) -> str:
        """What the sandbox has had to do with a command's output, if anything."""
        for line in _COMPLAINT.finditer(output[-8000:]) if self.policy else ():
            to_write = line[1] not in ("No such file", "not found", "can't open", "ENOENT")
            for path in (workdir / word for word in _PATH.findall(line[0])[:_MAX_NOTES]):
                if any(within(path, one) for one in _ITS_OWN):
                    continue
                if why := self.why_not(path, to_write=to_write):
                    self.note(why)
        if self.policy and _NO_NETWORK.search(output[-8000:]):
            self.note(
                "The sandbox has no network but the proxy in HTTPS_PROXY, which reaches "
                "`allow_hosts`. A program that does not use that proxy reaches nothing."
            )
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
        door = self._sockets.enter_context(socket.socket(socket.AF_UNIX))
        folder = os.open(self.folder, os.O_PATH)
        try:
            door.bind(f"/proc/self/fd/{folder}/door")  # The whole path may be too long.
        finally:
            os.close(folder)
        door.listen(1)
        door.setblocking(False)
        nested = self.policy.nested() if self.policy else []
        self._guarded = {path: _inode(path) for path in nested}
        self._start(self._attend(door, ports, memory_mb, processes))

    def disarm_new_repositories(self) -> None:
        for folder in self.guarded_folders:
            assert self.policy is not None
            if taken := list(new_repositories.disarm(self.policy, folder)):
                self.note(
                    f"The sandbox took out what git would run outside: {'; '.join(taken[:8])}."
                )

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
        self._sockets.close()
        self.disarm_new_repositories()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _start(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.append(asyncio.create_task(work))

    async def _attend(
        self, door: socket.socket, ports: Sequence[int], memory_mb: int, processes: int
    ) -> None:
        connection, _ = await asyncio.get_running_loop().sock_accept(door)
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
