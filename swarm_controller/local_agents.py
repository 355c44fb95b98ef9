"""The agents that `up` runs, each in a process of its own."""

import logging
import os
import sys
from collections.abc import Mapping

import anyio
from anyio.abc import TaskGroup

from swarm_controller.supervisor import Child, Grace
from swarm_host.config import load_config
from swarm_host.layout import SwarmDir
from swarm_wire.client.fan_out import fan_out
from swarm_wire.errors import SwarmError

_log = logging.getLogger(__name__)

_WATCH_SECONDS = 0.1
_A_CROWD = 100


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
                agent.run_keys(),
                self._swarm.agent_key(name).read_bytes(),
            )
            for name, agent in agents.items()
            if agent.local
        }
        if len(wanted) >= _A_CROWD > len(self._running):
            _log.warning(
                "%d local agents take a process each; declare them external, and share one with "
                "`hive-agent run A B C ...`, which takes a hundredth of the memory",
                len(wanted),
            )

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
