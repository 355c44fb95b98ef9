"""A real broker, real agents and the real commands, all in one temporary directory."""

import asyncio
import itertools
import json
import os
import ssl
import sys
import time
from contextlib import AsyncExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from signal import SIGKILL

import httpx2
import nats
import pytest

from swarm_controller import Controller, Membership
from swarm_controller.dashboard.site import opened
from swarm_controller.run.serve import serving
from swarm_controller.store.access import Access
from swarm_host.config.loading import load_config
from swarm_host.layout import SwarmDir
from swarm_wire import SwarmError, encode
from swarm_wire.client import AgentClient
from swarm_wire.client.background import in_background
from tests.support.programs import PATIENCE_SECONDS, Program, Ran, known_inside_as, until

BIN = Path(sys.executable).parent
CLAUDE = Path(find_spec("claude_agent_sdk").origin).with_name("_bundled") / "claude"
HARNESS_BIN = Path(__file__).with_name("harnesses") / "node_modules" / ".bin"
TIME_MACHINE = Path(__file__).with_name("time_machine.py")
WORKER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("worker.py"))]


class Rig:
    def __init__(self, root: Path, model):
        self.root = root
        self.model = model
        self.dir = SwarmDir(root / "swarm")
        self.nats_server = os.environ["TEST_NATS_SERVER"]
        self.environment = model.environment(root / "home") | {
            "SWARM_DIR": str(self.dir.root),
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }
        self.members = Membership(self.dir.root)
        self._programs = []
        self._forger = None
        self._commands = itertools.count()
        self._stack = AsyncExitStack()

    async def close(self):
        try:
            await self._stack.aclose()
        finally:
            for program in reversed(self._programs):
                try:
                    await program.stop_now()
                except AssertionError:
                    await program.kill()
                    raise
                news = [line for line in program.err.splitlines() if "[INF]" not in line]
                sys.stderr.writelines(f"{line}\n" for line in news[-30:])
        crashed = [program.err for program in self._programs if "Traceback" in program.err]
        assert not crashed, crashed[0]

    # Processes

    def spawn(self, *command, **environment):
        log = self.root / f"{next(self._commands)}-{Path(command[0]).name}"
        self._programs.append(Program(command, self.environment | environment, log))
        return self._programs[-1]

    def shell(self, script, **environment):
        """`script` is for bash, and finds our commands on its PATH."""
        path = f"{BIN}:{os.environ['PATH']}"
        return self.spawn("bash", "-o", "pipefail", "-c", script, PATH=path, **environment)

    def forget(self, program):
        """For one that has ended, and whose output is of no interest."""
        self._programs.remove(program)

    def background(self, *arguments, **environment):
        return self.spawn(BIN / "swarm-controller", *arguments, **environment)

    async def run(self, *arguments, program="swarm-controller", stdin=b"", **environment):
        log = self.root / f"command-{next(self._commands)}"
        ran = Program([BIN / program, *arguments], self.environment | environment, log, stdin)
        try:
            return Ran(await ran.ended(timeout=2 * PATIENCE_SECONDS), ran.out, ran.err)
        finally:
            ran.signal(SIGKILL)
            for suffix in (".in", ".out", ".err"):
                log.with_suffix(suffix).unlink()

    async def up(self, *arguments, **environment):
        up = self.background(
            "up",
            "--port",
            "0",
            "--http-port",
            "0",
            "--nats-server",
            self.nats_server,
            *arguments,
            **environment,
        )
        await until(lambda: up.out or not up.running)
        assert up.running, up.err
        self.controller = await self._stack.enter_async_context(Controller.connect(self.dir.root))
        return up

    async def serve(self):
        """The dashboard, in this process. Returns an HTTP client that has the operator's token."""
        ready = asyncio.get_running_loop().create_future()

        async def run():
            config = load_config(self.dir.config).dashboard
            access = Access.local(self.dir)
            async with opened(self.dir, config, 0) as site, serving(access, site):
                ready.set_result(site)
                await asyncio.Future()

        await self._stack.enter_async_context(in_background(run))
        self.site = await asyncio.wait_for(ready, PATIENCE_SECONDS)
        return await self.http(self.site.tokens["operator"])

    async def http(self, token=None, url=None):
        client = httpx2.AsyncClient(
            base_url=url or f"http://127.0.0.1:{self.site.listener.getsockname()[1]}",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            trust_env=False,
            verify=False,  # There is no TLS here, and loading the certificates is slow.
            timeout=PATIENCE_SECONDS,
        )
        return await self._stack.enter_async_context(client)

    # A broker of the test's own, which it can kill

    async def configure_broker(self, more=""):
        """As `up` lays it out, so that a change of membership reaches it."""
        (self.broker_config,) = await self.members.write_broker_config(port=0)
        self.broker_config.write_text(more + self.broker_config.read_text())

    async def start_broker(self):
        self.broker = self.spawn(self.nats_server, "--config", self.broker_config)
        await until(lambda: "Server is ready" in self.broker.err)

    async def open_swarm(self, more_config=""):
        await self.configure_broker(more_config)
        await self.start_broker()
        await self.members.apply()
        self.controller = await self._stack.enter_async_context(Controller.connect(self.dir.root))

    async def restart_broker(self):
        await self.broker.kill()
        await self.start_broker()
        await until(self._broker_answers)

    async def _broker_answers(self):
        with suppress(SwarmError):
            return await self.controller.status() is not None

    # Agents

    async def add(self, *names, **settings):
        for name in names:
            enrolment = await self.members.add_agent(name, **settings)
            assert enrolment.applied, enrolment.not_applied

    def launch(self, *arguments, **environment):
        return self.spawn(BIN / "hive-agent", "run", *arguments, **environment)

    async def start(self, name, *arguments, **environment):
        agent = self.launch(name, *arguments, **environment)
        await self.shows(name, pid=agent.pid)
        return agent

    async def start_in_time_machine(self, name):
        """An agent whose clock `set_clock` moves."""
        agent = self.spawn(sys.executable, TIME_MACHINE, self.root / "clock", "run", name)
        await self.shows(name, pid=agent.pid)
        return agent

    def set_clock(self, moment):
        ahead = moment.timestamp() - time.time()
        (self.root / "new-clock").write_text(str(ahead))
        (self.root / "new-clock").replace(self.root / "clock")

    async def nudge(self, name):
        """Has an agent look at its keys and its clock, as its next heartbeat would."""
        await self.controller.set_limits(name, mail=True)

    async def move(self, name, agent):
        """Kills an agent, and starts it with nothing but its key on another hive."""
        await agent.kill()
        elsewhere = self.root / f"hive-{len(self._programs)}"
        return await self.start(name, "--harness-dir", elsewhere, "--hive", elsewhere.name)

    async def claude(self, name, **settings):
        await self.add(name, **settings)
        return await self.start(name)

    async def api(self, name, **api):
        """An agent on the `api` harness. `api` is that table."""
        await self.add(name, harness="api", api=api)
        return await self.start(name)

    async def worker(self, name, **settings):
        """An agent that runs `worker.py`."""
        await self.add(name, command=WORKER, **settings)
        return await self.start(name)

    def turns(self, name):
        """What `worker.py` was given in each turn."""
        log = self.dir.workdir(name) / "turns.jsonl"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [json.loads(line) for line in lines]

    def running_worker(self, name):
        (process,) = known_inside_as(self.turns(name)[-1]["pid"], self.dir.workdir(name))
        return process

    def release(self, name):
        """Lets a worker's held turn go on."""
        (self.dir.workdir(name) / "go").touch()

    async def hold(self, name):
        """Puts a worker in a turn that lasts until `release`."""
        before = len(self.turns(name))
        receipt = await self.controller.send(name, "HOLD")
        await until(lambda: len(self.turns(name)) > before)
        return receipt

    async def client(self, name):
        """A plain program with the agent's key."""
        return await self._stack.enter_async_context(self.connect(name))

    def connect(self, name):
        return AgentClient.connect(name, url=self.dir.url(), key_file=self.dir.agent_key(name))

    async def raw(self, key_file, inbox="_INBOX"):
        """Bare nats-py. What the broker denies it is in `.denied`."""
        denied = []

        async def on_error(error):
            denied.append(str(error))

        ca = self.dir.ca_certificate
        connection = await nats.connect(
            self.dir.url().split(","),
            nkeys_seed=str(key_file),
            tls=ssl.create_default_context(cafile=ca) if ca.exists() else None,
            inbox_prefix=inbox,
            allow_reconnect=False,
            error_cb=on_error,
        )
        connection.denied = denied
        self._stack.push_async_callback(connection.close)
        return connection

    async def raw_agent(self, name):
        return await self.raw(self.dir.agent_key(name), f"_INBOX.{name}")

    async def raw_controller(self):
        return await self.raw(self.dir.controller_key)

    async def forge(self, subject, *payloads):
        """Stores what an agent might have published."""
        if not (self._forger and self._forger.is_connected):
            self._forger = await self.raw_controller()
        for payload in payloads:
            reply = await self._forger.request(subject, encode(payload), PATIENCE_SECONDS)
            assert b"error" not in reply.data, reply.data

    # Looking

    async def status(self, name):
        return (await self.controller.status(name))[0]

    async def shows(self, name, **fields):
        """Waits for a header with those values."""
        header = None

        async def matching():
            nonlocal header
            header = (await self.status(name)).header
            return all(getattr(header, field) == value for field, value in fields.items())

        try:
            await until(matching)
        except AssertionError:
            raise AssertionError(f"{header} never showed {fields}") from None
        return header

    async def drained(self, *names):
        async def empty():
            return not any(status.pending for status in await self.controller.status(names))

        await until(empty)

    async def answer(self, name, receipt):
        patience = PATIENCE_SECONDS + 15
        return (await self.controller.wait_for_answer(name, receipt, timeout=patience)).text

    async def ask(self, name, text, **how):
        return await self.answer(name, await self.controller.send(name, text, **how))

    async def spent(self, name):
        return pytest.approx((await self.status(name)).spend_today_usd)

    async def question(self, name):
        (asked,) = await until(lambda: self.controller.questions(name))
        return asked.question

    async def at_least(self, count, kind, agent=None, **fields):
        """Waits for that many such events."""

        async def enough():
            found = await self.events(kind, agent, **fields)
            return len(found) >= count and found

        return await until(enough)

    async def events(self, kind, agent=None, **fields):
        return [
            entry.event
            async for entry in self.controller.logs()
            if entry.event.event == kind
            and agent in (None, entry.agent)
            and all(getattr(entry.event, field) == value for field, value in fields.items())
        ]
