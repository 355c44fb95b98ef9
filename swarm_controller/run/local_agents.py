"""The agents that `up` runs, and the processes that they share."""

import logging
import math
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup

from swarm_controller.broker.supervisor import Child, Grace
from swarm_controller.members import up_receipt
from swarm_host import open_files
from swarm_host.config.loading import config_text, parse_with_tables
from swarm_host.layout import SwarmDir
from swarm_host.roster import Entry, Roster
from swarm_wire.client.key_file import read_seed
from swarm_wire.codec import encode
from swarm_wire.errors import SwarmError
from swarm_wire.names import listed

_log = logging.getLogger(__name__)

_WATCH_SECONDS = 0.1
_FEW = 8
_MOST_IN_A_PROCESS = 500


def processes_for(agents: int) -> int:
    """A few agents get one each. More get one for each core, until those are full."""
    if agents <= _FEW:
        return agents
    room = max(1, min(_MOST_IN_A_PROCESS, open_files.room_for(open_files.OF_AN_AGENT)))
    return max(min(os.cpu_count() or 1, _FEW), math.ceil(agents / room))


@dataclass(frozen=True)
class _Wanted:
    table: dict[str, Any]
    run_keys: dict[str, Any]
    grace_seconds: float
    seed: str | None

    def outdates(self, running: "_Wanted") -> bool:
        # With no readable key, it would only fail where it still runs.
        return self.run_keys != running.run_keys or self.seed not in (running.seed, None)


@dataclass(frozen=True)
class _Applied:
    local: dict[str, _Wanted]
    members: set[str]
    harness_dirs: list[str]


@dataclass(eq=False)
class _Process:
    child: Child
    agents: dict[str, Entry | None] = field(default_factory=dict)
    told: Roster | None = None
    grace_seconds: float = 0

    @property
    def is_let_go(self) -> bool:
        return self.told is not None and self.told.is_the_last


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
        # -P, so that no module is taken from the directory that `up` was started in.
        self._command = [sys.executable, "-P", "-m", "hive_agent", "host", "--dir", str(swarm.root)]
        self._command += ["--json"] * json_logs
        self._hurry = hurry
        self._applied = _Applied({}, set(), [])
        self._editions = count()
        self._running: dict[str, _Wanted] = {}
        self._processes: list[_Process] = []

    async def follow(self) -> None:
        seen = confirmed = None
        async with up_receipt.following(self._swarm) as confirm:
            while True:
                try:
                    if (version := up_receipt.applied_version(self._swarm)) != seen:
                        self._applied = await anyio.to_thread.run_sync(_read, self._swarm)
                        self._match()
                        seen = version
                    is_behind = any(one.child.is_behind for one in self._processes)
                    if version != confirmed and not is_behind:
                        confirm(confirmed := version)
                except (OSError, SwarmError) as error:
                    _log.warning("cannot tell which agents to run: %s", error)
                    await anyio.sleep(5)
                await anyio.sleep(_WATCH_SECONDS)

    def _match(self) -> None:
        """It waits for no agent, so one in a long turn holds up no other, and no later edit."""
        applied = self._applied
        for process in self._processes:
            for name in list(process.agents):
                if name not in applied.members:
                    del process.agents[name]
                elif (wanted := applied.local.get(name)) is None:
                    process.agents[name] = None
                elif not process.is_let_go and (
                    process.agents[name] is None or wanted.outdates(self._running[name])
                ):
                    self._enter(process, name, wanted)
        placed = {name for process in self._processes for name in process.agents}
        self._running = {name: one for name, one in self._running.items() if name in placed}
        staying = [one for one in self._processes if any(one.agents.values())]
        processes = processes_for(len(applied.local))
        for name in (name for name in applied.local if name not in placed):
            if len(staying) < processes:
                staying.append(self._new_process())
            self._enter(min(staying, key=lambda one: len(one.agents)), name, applied.local[name])
        for process in self._processes:
            self._tell(process, Roster(dict(process.agents), applied.harness_dirs))

    def _enter(self, process: _Process, name: str, wanted: _Wanted) -> None:
        self._running[name] = wanted
        process.agents[name] = Entry(wanted.table, next(self._editions))
        process.grace_seconds = max(process.grace_seconds, wanted.grace_seconds)

    def _tell(self, process: _Process, roster: Roster) -> None:
        if roster != process.told:
            process.told, child = roster, process.child
            child.name = listed(roster.agents, 3) or child.name
            child.grace = Grace(process.grace_seconds, self._hurry)
            child.tell(encode(roster))
            if not roster.agents:
                child.cut_short()
            elif roster.is_the_last:
                child.let_go()

    def _new_process(self) -> _Process:
        async def run() -> None:
            await process.child.keep_running()
            await anyio.lowlevel.checkpoint_if_cancelled()  # `up` may have been stopped meanwhile.
            self._processes.remove(process)
            self._match()  # One that it was finishing may be wanted again.

        self._processes.append(process := _Process(Child("", self._command, self._environment)))
        self._tasks.start_soon(run)
        return process


def _read(swarm: SwarmDir) -> _Applied:
    config, written = parse_with_tables(config_text(swarm.applied_config), swarm.applied_config)
    local = {
        name: _Wanted(written.table_of(name), one.run_keys(), one.grace_seconds, _seed(swarm, name))
        for name, one in config.agents.items()
        if one.local
    }
    named = (one.harness_dir for one in config.agents.values() if one.harness_dir)
    return _Applied(local, set(config.agents), [str(swarm.resolve(one)) for one in named])


def _seed(swarm: SwarmDir, agent: str) -> str | None:
    with suppress(SwarmError):
        return read_seed(swarm.agent_key(agent))
    return None
