"""A scratch swarm on a broker of its own, and the processes that a measure runs against it.

Every process gets the offline model's environment and nothing else, so none can find a real key.
"""

import asyncio
import sys
import tempfile
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import tomlkit

from benchmarks.worker import Worker
from swarm_controller import Controller, Membership
from swarm_controller.broker.address import Address
from swarm_controller.broker.process import greets
from swarm_controller.dashboard.site import TokenRole, login_url
from swarm_host import process_tree
from swarm_host.files import write_text
from swarm_host.layout import SwarmDir
from swarm_offline import OfflineModel
from swarm_wire.agent_state import TurnState
from swarm_wire.errors import SwarmError

T = TypeVar("T")

CONTENDERS = Path(__file__).with_name("contenders")

_BIN = Path(sys.executable).parent
_PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Plan:
    nats_server: Path
    is_quick: bool

    def size(self, full: T, *, quick: T) -> T:
        return quick if self.is_quick else full


class Stage:
    """Use `staged`."""

    broker: Process
    server: Process
    """The latest `serve`, or `up`."""
    controller: Controller

    def __init__(self, root: Path, model: OfflineModel, stack: AsyncExitStack, fsync: bool) -> None:
        self.root = root
        self.model = model
        self.swarm = SwarmDir(root / "swarm")
        self._stack = stack
        self._fsync = fsync
        self._environment = model.environment(root / "home") | {"SWARM_DIR": str(self.swarm.root)}

    def declare(self, agents: Mapping[str, Mapping[str, object]]) -> None:
        """Writes `swarm.toml` with these agents' tables."""
        broker = {"sync_interval": "always" if self._fsync else "2m"}
        write_text(self.swarm.config, tomlkit.dumps({"broker": broker, "agents": agents}))

    async def add_project(self, name: str, repo: Path, **settings: object) -> None:
        await Membership(self.swarm.root).add_project(name, repo, **settings)

    async def spawn(self, *command: object, quiet: bool = False) -> Process:
        """It ends with the stage, or with this process."""
        process = await asyncio.create_subprocess_exec(
            *process_tree.exec_prefix(),
            *map(str, command),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL if quiet else None,
            env=self._environment,
            cwd=Path(__file__).parents[1],
            start_new_session=True,
        )
        self._stack.push_async_callback(stop, process)
        return process

    async def worker(self, contender: str, **arguments: object) -> Worker:
        worker = Worker(contender, await self.spawn(*Worker.command(contender, arguments)))
        await worker.result()
        return worker

    async def agents(self, names: Collection[str], *flags: object) -> Process:
        """Returns one `hive-agent run` of them all, once each has said that it is idle."""
        starting = set(names)
        async with aclosing(self.controller.watch()) as headers:
            await anext(headers)
            process = await self.spawn(_BIN / "hive-agent", "run", *names, *flags, quiet=True)
            async with asyncio.timeout(_PATIENCE_SECONDS):
                async for header in headers:
                    if (header.pid, header.turn_state) == (process.pid, TurnState.IDLE):
                        starting.discard(header.agent)
                    if not starting:
                        break
        return process

    async def serve(self) -> str:
        """Returns the link that logs in to the dashboard."""
        command = (_BIN / "swarm-controller", "serve", "--http-port", 0)
        self.server = await self.spawn(*command, quiet=True)
        return await self.login()

    async def login(self) -> str:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while not (url := login_url(self.swarm, TokenRole.OPERATOR)):
                await asyncio.sleep(0.05)
        return url

    async def command(self, *arguments: str) -> float:
        """The seconds that `swarm-controller` takes as a whole process."""
        return await self.timed(_BIN / "swarm-controller", *arguments)

    async def output(self, *arguments: str) -> bytes:
        """What `swarm-controller` prints."""
        return await self._run((_BIN / "swarm-controller", *arguments), PIPE)

    async def timed(self, *command: object) -> float:
        started = time.perf_counter()
        await self._run(command, DEVNULL)
        return time.perf_counter() - started

    async def _run(self, command: tuple[object, ...], stdout: int) -> bytes:
        process = await asyncio.create_subprocess_exec(
            *map(str, command), stdin=DEVNULL, stdout=stdout, stderr=PIPE, env=self._environment
        )
        printed, complaint = await process.communicate()
        if process.returncode:
            raise SwarmError(f"{' '.join(map(str, command))} failed: {complaint.decode()[-500:]}")
        return printed

    def as_controller(self) -> dict[str, object]:
        """The arguments with which a bare contender reaches JetStream."""
        return {"url": self.swarm.url(), "key_file": self.swarm.controller_key}


@asynccontextmanager
async def staged(
    plan: Plan, agents: Mapping[str, Mapping[str, object]], *, fsync: bool = True
) -> AsyncIterator[Stage]:
    """The agents are enrolled, and none is running."""
    async with AsyncExitStack() as stack:
        stage = _new_stage(stack, agents, fsync=fsync)
        members = Membership(stage.swarm.root)
        listen = Address("127.0.0.1", 0).free("")
        (config,) = await members.write_broker_config(port=listen.port)
        stage.broker = await stage.spawn(plan.nats_server, "--config", config, quiet=True)
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while not await greets(listen):
                await asyncio.sleep(0.02)
        await members.apply()
        stage.controller = await stack.enter_async_context(Controller.connect(stage.swarm.root))
        yield stage


@asynccontextmanager
async def under_up(plan: Plan, agents: Mapping[str, Mapping[str, object]]) -> AsyncIterator[Stage]:
    """`up` is its `server`, and has begun to start the agents."""
    async with AsyncExitStack() as stack:
        stage = _new_stage(stack, agents, fsync=True)
        how = ("--port", 0, "--http-port", 0, "--nats-server", plan.nats_server)
        stage.server = await stage.spawn(_BIN / "swarm-controller", "up", *how, quiet=True)
        if not (stage.server.stdout and await stage.server.stdout.readline()):
            raise SwarmError("`up` did not start")
        stage.controller = await stack.enter_async_context(Controller.connect(stage.swarm.root))
        yield stage


def _new_stage(
    stack: AsyncExitStack, agents: Mapping[str, Mapping[str, object]], *, fsync: bool
) -> Stage:
    root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hive-bench-")))
    stage = Stage(root.resolve(), stack.enter_context(OfflineModel()), stack, fsync)
    stage.declare(agents)
    return stage


async def stop(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.terminate()
    await process.wait()
