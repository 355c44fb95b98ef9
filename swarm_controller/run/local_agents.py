"""The agents that `up` runs, each in a process of its own."""

import logging
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup

from swarm_controller.broker.supervisor import Child, Grace
from swarm_controller.members import up_receipt
from swarm_host.config.loading import load_config
from swarm_host.config.schema import AgentConfig
from swarm_host.layout import SwarmDir
from swarm_wire.client.key_file import read_seed
from swarm_wire.errors import SwarmError

_log = logging.getLogger(__name__)

_WATCH_SECONDS = 0.1
_A_CROWD = 100


@dataclass(frozen=True)
class _Running:
    child: Child
    table: dict[str, Any]
    seed: str | None


class LocalAgents:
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
            if name not in ("SWARM_URL", "SWARM_KEY_FILE", "SWARM_CA")
        }
        self._json_logs = json_logs
        self._hurry = hurry
        self._wanted: dict[str, AgentConfig] = {}
        self._running: dict[str, _Running] = {}

    async def follow(self) -> None:
        seen = None
        async with up_receipt.following(self._swarm) as confirm:
            while True:
                try:
                    if (version := up_receipt.applied_version(self._swarm)) != seen:
                        self._match()
                        confirm(seen := version)
                except (OSError, SwarmError) as error:
                    _log.warning("cannot tell which agents to run: %s", error)
                    await anyio.sleep(5)
                await anyio.sleep(_WATCH_SECONDS)

    def _match(self) -> None:
        """It waits for no agent, so one in a long turn holds up no other, and no later edit."""
        agents = load_config(self._swarm.applied_config).agents
        self._wanted = {name: agent for name, agent in agents.items() if agent.local}
        if len(self._wanted) >= _A_CROWD > len(self._running):
            _log.warning(
                "%d local agents take a process each; declare them external, and share one with "
                "`hive-agent run A B C ...`, which takes a hundredth of the memory",
                len(self._wanted),
            )
        for name, running in self._running.items():
            if name not in agents:
                running.child.cut_short()
            elif self._is_outdated(name, running):
                running.child.ask_to_finish()
        for name in self._wanted.keys() - self._running.keys():
            self._start(name)

    def _is_outdated(self, name: str, running: _Running) -> bool:
        if name not in self._wanted or self._wanted[name].run_keys() != running.table:
            return True
        # With no readable key, a new process would only fail where this one still runs.
        return _seed_in(self._swarm.agent_key(name)) not in (running.seed, None)

    def _start(self, name: str) -> None:
        agent = self._wanted[name]
        grace = Grace(agent.grace_seconds, self._hurry)
        child = Child(name, self._command(name), self._environment, grace=grace)
        seed = _seed_in(self._swarm.agent_key(name))
        self._running[name] = _Running(child, agent.run_keys(), seed)
        self._tasks.start_soon(self._run, name, child)

    async def _run(self, name: str, child: Child) -> None:
        await child.keep_running()
        await anyio.lowlevel.checkpoint_if_cancelled()  # `up` may have been stopped meanwhile.
        del self._running[name]
        if name in self._wanted:
            self._start(name)

    def _command(self, agent: str) -> list[str]:
        # -P, so that no module is taken from the directory that `up` was started in.
        command = [sys.executable, "-P", "-m", "hive_agent", "run", agent]
        command += ["--dir", str(self._swarm.root), "--config", str(self._swarm.applied_config)]
        return [*command, "--json"] if self._json_logs else command


def _seed_in(key_file: Path) -> str | None:
    with suppress(SwarmError):
        return read_seed(key_file)
    return None
