"""Processes that a test starts, and waiting for them."""

import asyncio
import inspect
import json
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from signal import SIGINT, SIGKILL, SIGTERM

import psutil

from swarm_controller.broker.address import Address
from swarm_wire import BrokerAway
from tests.support import warm

PATIENCE_SECONDS = int(os.environ.get("TEST_PATIENCE_SECONDS", "45"))


async def until(probe, timeout=PATIENCE_SECONDS):
    """The first true value that `probe` gives. A broker that is away counts as not yet."""
    give_up = time.monotonic() + timeout
    while True:
        value = None
        with suppress(BrokerAway):
            value = probe()
            value = await value if inspect.isawaitable(value) else value
            if value:
                return value
        assert time.monotonic() < give_up, f"still {value!r} after {timeout} s"
        await asyncio.sleep(0.02)


def free_port():
    return Address("127.0.0.1", 0).free("").port


async def process_in(pid_file: Path):
    pid = int(await until(lambda: pid_file.exists() and pid_file.read_text()))
    (process,) = known_inside_as(pid, pid_file.parent)
    return process


def known_inside_as(pid, workdir):
    """The processes that work there, and have that id in their sandbox or with none."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            ids = re.search(r"NSpid:.*\s(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            found += [process] * (int(ids[1]) == pid and process.cwd() == str(workdir))
    return found


def alive(process: psutil.Process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def json_lines(self):
        assert self.code == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    def refusal(self, code=1):
        """The one line that a mistake gets."""
        assert (self.code, self.out) == (code, ""), self
        assert self.err.startswith("error: "), self.err
        assert self.err.count("\n") == 1, self.err
        return self.err


class Program:
    """A process that the test started, with its output in files."""

    def __init__(self, command, environment, log: Path, stdin=b""):
        self.log = log
        self._out, self._err = log.with_suffix(".out"), log.with_suffix(".err")
        log.with_suffix(".in").write_bytes(stdin)
        with (
            log.with_suffix(".in").open() as given,
            self._out.open("w") as out,
            self._err.open("w") as err,
        ):
            self._process = warm.start(
                list(map(str, command)), environment, log.parent, given, out, err
            )
        self.pid, self.arguments = self._process.pid, command[1:]

    out = property(lambda self: self._out.read_bytes().decode())
    err = property(lambda self: self._err.read_text())
    running = property(lambda self: self._process.poll() is None)

    def descendants(self):
        return psutil.Process(self.pid).children(recursive=True)

    def named(self, name):
        """Those of its descendants."""
        found = []
        for process in self.descendants():
            with suppress(psutil.NoSuchProcess):
                found += [process] if process.name() == name else []
        return found

    async def ended(self, timeout=PATIENCE_SECONDS):
        await until(lambda: not self.running, timeout)
        return self._process.poll()

    def signal(self, how):
        self._process.send_signal(how)

    async def stop(self, how=SIGTERM):
        self.signal(how)
        return await self.ended()

    async def stop_now(self):
        """With a second signal, which ends the grace period."""
        self.signal(SIGTERM)
        return await self.stop(SIGINT)

    async def kill(self):
        await self.stop(SIGKILL)
