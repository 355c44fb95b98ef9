"""`up`: the broker and the local agents, as children of this process."""

import logging
import os
import re
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from swarm_controller import limits
from swarm_controller.broker import config as broker_config
from swarm_controller.broker.binary import find_nats_server
from swarm_controller.config_edit import NEW_FILE
from swarm_controller.connection import Access
from swarm_controller.keyring import public_keys
from swarm_controller.membership import Membership
from swarm_controller.provisioning import Applied
from swarm_controller.supervisor import Child, Grace
from swarm_host.config import load_config
from swarm_host.config_schema import RunConfig
from swarm_host.files import write_text
from swarm_host.layout import SwarmDir
from swarm_host.lifetime import task_group
from swarm_host.locks import locked
from swarm_wire.client.fan_out import fan_out
from swarm_wire.errors import BrokerAway, SwarmError

_log = logging.getLogger(__name__)

_START_SECONDS = 120
_WATCH_SECONDS = 0.1
# A refused key is reported by whoever holds it, and each removal causes one.
_WORTH_RELAYING = re.compile(r"\[(WRN|ERR|FTL)\](?!.*authentication error)")


@asynccontextmanager
async def running_swarm(
    swarm: SwarmDir,
    *,
    port: int | None = None,
    nats_server: str | None = None,
    environment: Mapping[str, str] | None = None,
    json_logs: bool = False,
    hurry: anyio.Event | None = None,
) -> AsyncIterator[Applied]:
    """Enters once the broker is ready. `environment` replaces ours for the agents.

    Once `hurry` is set, an agent that is stopped gets no time to finish its turn.
    """
    config = load_config(swarm.config)
    with locked(swarm.up_lock, f"`up` is already running for {swarm.root}"):
        address = broker_config.Address.choose(config.broker, port)
        address.check_free()
        binary = await find_nats_server(nats_server)
        if not swarm.config.exists():
            write_text(swarm.config, NEW_FILE)
        accounts = broker_config.accounts(config.directory(), public_keys(swarm, config))
        write_text(swarm.broker_accounts, accounts.text)
        server = broker_config.server(swarm, config.broker, address)
        write_text(swarm.broker_config, f"{server}include ./{swarm.broker_accounts.name}\n")
        write_text(swarm.url_file, address.url)
        swarm.applied_config.unlink(missing_ok=True)
        async with _running_broker(binary, swarm) as broker:
            applied = await _apply_once_started(swarm, broker)
            async with (
                Access.local(swarm).connect() as link,
                task_group() as tasks,
            ):
                agents = _LocalAgents(swarm, tasks, environment, json_logs, hurry or anyio.Event())
                tasks.start_soon(agents.follow)
                tasks.start_soon(limits.tighten_forever, link, applied.draining)
                yield applied


@asynccontextmanager
async def _running_broker(binary: Path, swarm: SwarmDir) -> AsyncIterator[Child]:
    broker = Child(
        "nats-server",
        [str(binary), "--config", str(swarm.broker_config)],
        relay=lambda line: bool(_WORTH_RELAYING.search(line)),
    )

    async def keep_running() -> None:
        # Shielded, so that the agents have said goodbye before the broker goes.
        with anyio.CancelScope(shield=True):
            await broker.keep_running()

    async with task_group() as tasks:
        tasks.start_soon(keep_running)
        try:
            yield broker
        finally:
            with anyio.CancelScope(shield=True):
                await broker.stop()


async def _apply_once_started(swarm: SwarmDir, broker: Child) -> Applied:
    membership = Membership(swarm.root, url=swarm.url(), key_file=swarm.controller_key)
    give_up = anyio.current_time() + _START_SECONDS
    while not broker.exits:
        try:
            return await membership.apply()
        except BrokerAway:
            if anyio.current_time() > give_up:
                raise
            await anyio.sleep(0.05)
    raise SwarmError(f"nats-server did not start: {' '.join(list(broker.last_lines)[-1:])}")


class _LocalAgents:
    """Runs the agents of the last `apply`, and touches only those whose own table has changed."""

    def __init__(
        self,
        swarm: SwarmDir,
        tasks: TaskGroup,
        environment: Mapping[str, str] | None,
        json_logs: bool,
        hurry: anyio.Event,
    ) -> None:
        self._swarm = swarm
        self._tasks = tasks
        # These point commands at a swarm, and an agent must use its own key on ours.
        self._environment = {
            name: value
            for name, value in (os.environ if environment is None else environment).items()
            if name not in ("SWARM_URL", "SWARM_KEY_FILE")
        }
        self._json_logs = json_logs
        self._hurry = hurry
        self._running: dict[str, tuple[object, Child]] = {}

    async def follow(self) -> None:
        seen = None
        while True:
            try:
                stat = self._swarm.applied_config.stat()
                if (stat.st_ino, stat.st_mtime_ns) != seen:
                    seen = (stat.st_ino, stat.st_mtime_ns)
                    await self._match()
            except (OSError, SwarmError) as error:
                _log.warning("cannot tell which agents to run: %s", error)
                await anyio.sleep(5)
            await anyio.sleep(_WATCH_SECONDS)

    async def _match(self) -> None:
        agents = load_config(self._swarm.applied_config).agents
        wanted = {
            name: (
                agent.model_dump(include=set(RunConfig.model_fields)),
                self._swarm.agent_key(name).read_bytes(),
            )
            for name, agent in agents.items()
            if agent.local
        }

        async def stop(name: str) -> None:
            await self._running.pop(name)[1].stop(at_once=name not in agents)

        await fan_out(
            stop, [name for name, (how, _) in self._running.items() if wanted.get(name) != how]
        )
        for name in wanted.keys() - self._running.keys():
            grace = Grace(agents[name].grace_seconds, self._hurry)
            child = Child(name, self._command(name), self._environment, grace=grace)
            self._running[name] = (wanted[name], child)
            self._tasks.start_soon(child.keep_running)

    def _command(self, agent: str) -> list[str]:
        # -P, so that no module is taken from the directory that `up` was started in.
        command = [sys.executable, "-P", "-m", "hive_agent", "run", agent]
        command += ["--dir", str(self._swarm.root), "--config", str(self._swarm.applied_config)]
        return [*command, "--json"] if self._json_logs else command
