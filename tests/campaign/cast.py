"""The programs that faults strike, each behind a tap and kept running as a service would be."""

import asyncio
import itertools
import os
import subprocess
from contextlib import contextmanager

from tests.faults.cluster import Cluster
from tests.support.rig import BIN

_RESTART_SECONDS = 0.2


class Disk:
    def __init__(self, path):
        self.path = path
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1g,mode=700", "none", path], check=True)

    @contextmanager
    def full(self):
        while not self._resize(self._used()):  # It has grown meanwhile.
            pass
        try:
            yield
        finally:
            assert self._resize(2**30)

    def remove(self):
        subprocess.run(["umount", "--lazy", self.path], check=True)

    def _used(self):
        room = os.statvfs(self.path)
        return max(room.f_blocks - room.f_bfree, 1) * room.f_frsize

    def _resize(self, size):
        remount = ["mount", "-o", f"remount,size={size}", self.path]
        return subprocess.run(remount, capture_output=True, check=False).returncode == 0


class Actor:
    """Runs one program at a time."""

    def __init__(self, name, stage, tap=None, agents=()):
        self.name, self.stage, self.tap, self.agents = name, stage, tap, agents
        self.program = None

    async def run(self, *command):
        stage, own = self.stage, {"SWARM_URL": self.tap.url} if self.tap else {}
        self.program = program = stage.rig.spawn(*command, **stage.environment, **own)
        code = await program.ended(timeout=float("inf"))
        stage.rig.forget(program)
        if code:
            said, who = program.err, {"who": self.name, "agents": self.agents}
            end = {"code": code, "crashed": "Traceback" in said, "said": said[-4000:]}
            stage.history.add("exit", **who, **end, log=program.log.name)
        return code, program.out


class Service(Actor):
    def __init__(self, name, stage, tap, command, *, disk=None, agents=()):
        super().__init__(name, stage, tap, agents)
        self.command, self.disk = command, disk

    async def keep_running(self):
        while True:
            await self.run(*self.command)
            await asyncio.sleep(_RESTART_SECONDS)


class Hive(Service):
    """One process of agents."""

    def __init__(self, stage, tap, *agents):
        disk = stage.disk(stage.rig.root / "hives" / agents[0])
        super().__init__(agents[0], stage, tap, (), disk=disk, agents=agents)
        self._moves = itertools.count()
        self.move()

    async def keep_running(self):
        await asyncio.gather(super().keep_running(), self._check_health())

    async def _check_health(self):
        """A shared process outlives one agent's failure, which only its health check shows."""
        while True:
            await asyncio.sleep(2)
            if "has stopped" in self.program.err:
                await self.program.kill()

    def move(self):
        """From its next start on, it has nothing of what it kept."""
        hive = f"hive-{next(self._moves)}"
        own = ["--hive", hive, "--harness-dir", self.disk.path / hive]
        self.command = [BIN / "hive-agent", "run", *self.agents, *own]


async def brokers(rig):
    """Lays them out, and returns the command and the directory of each."""
    if isinstance(rig, Cluster):
        await rig.lay_out("allow_plaintext = true")  # A tap must read what passes.
        return {node: (rig.node_command(node), rig.dir.node(node)) for node in rig.configs}
    await rig.configure_broker()
    return {"broker": ([rig.nats_server, "--config", rig.broker_config], rig.dir.broker)}
