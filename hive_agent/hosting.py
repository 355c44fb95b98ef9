"""A process of `up`'s. It runs the agents on its roster, and restarts each by itself."""

import asyncio
import logging
import os
import sys
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

import anyio
from anyio.abc import TaskGroup

from hive_agent import stop_reason
from hive_agent.agent import Agent
from hive_agent.core.spec import Spec, local_spec
from hive_agent.core.wakeup import Wakeup
from hive_agent.process import open_agent
from hive_agent.sandbox import policy
from swarm_host import confinement, open_files
from swarm_host.backoff import Restarts
from swarm_host.layout import SwarmDir
from swarm_host.lifetime import task_group, until_signalled
from swarm_host.roster import Entry, Roster
from swarm_wire.codec import decode

_log = logging.getLogger(__name__)

_MAX_ROSTER_BYTES = 2**30


async def host(swarm: SwarmDir) -> None:
    hosted = _Host(swarm)
    await until_signalled(hosted.run, first=hosted.stop)


@dataclass
class _Edition:
    """One agent on one table, through any number of failures."""

    entry: Entry
    agent: Agent | None = None
    is_outdated: bool = False
    stop: anyio.Event = field(default_factory=anyio.Event)
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)

    @property
    def is_ending(self) -> bool:
        return self.is_outdated or self.stop.is_set()


class _Host:
    def __init__(self, swarm: SwarmDir) -> None:
        self._swarm = swarm
        self._roster: Roster | None = None
        self._harness_dirs: list[Path] = []
        self._running: dict[str, _Edition] = {}
        self._changed = Wakeup()
        self._starting = asyncio.Lock()
        self._is_stopping = False

    async def run(self) -> None:
        async with task_group() as tasks:
            tasks.start_soon(self._read_rosters, tasks)
            while True:
                self._match(tasks)
                is_over = self._is_stopping or (self._roster and self._roster.is_the_last)
                if is_over and not self._running:
                    return
                await self._changed.wait()

    def stop(self) -> None:
        """Each running turn gets its agent's grace period."""
        self._is_stopping = True
        for edition in self._running.values():
            _stop(edition)
        self._changed.notify()

    async def _read_rosters(self, tasks: TaskGroup) -> None:
        lines, receipts = await _lines_of(_take(sys.stdin)), _take(sys.stdout)
        while (line := await lines.readline()).endswith(b"\n"):
            self._roster = decode(line, Roster)
            if problem := open_files.make_room(len(self._roster.agents), open_files.OF_AN_AGENT):
                _log.warning("agents may fail: %s", problem)
            self._harness_dirs = [Path(one) for one in self._roster.harness_dirs]
            policy.look_at_the_machine_again()
            confinement.look_for_a_better_one()
            self._match(tasks)
            self._changed.notify()
            with suppress(BrokenPipeError):
                os.write(receipts, b"\n")
        self.stop()

    def _match(self, tasks: TaskGroup) -> None:
        if (roster := self._roster) is None or self._is_stopping:
            return
        for name, edition in self._running.items():
            if name not in roster.agents:
                edition.scope.cancel()
            elif roster.agents[name] != edition.entry and not edition.is_outdated:
                edition.is_outdated = True
                tasks.start_soon(_finish, edition)
        for name, entry in roster.agents.items():
            if entry and name not in self._running:
                self._running[name] = edition = _Edition(entry)
                tasks.start_soon(self._keep_running, name, edition)

    async def _keep_running(self, name: str, edition: _Edition) -> None:
        restarts = Restarts()
        with edition.scope:
            while not edition.is_ending:
                started, spec = time.monotonic(), None
                try:
                    spec = local_spec(name, edition.entry.table, self._swarm, self._harness_dirs)
                    await self._run_once(spec, edition)
                except Exception as error:
                    why = stop_reason.report(error, spec) if spec else str(error)
                    delay = restarts.delay(ran_seconds=time.monotonic() - started)
                    again = "" if edition.is_ending else f"; starting it again in {delay:.1f} s"
                    _log.error("%s has stopped: %s%s", name, why, again)
                    if spec:
                        await stop_reason.show_offline(spec, why)
                    await anyio.sleep(0 if edition.is_ending else delay)
        del self._running[name]
        self._changed.notify()

    async def _run_once(self, spec: Spec, edition: _Edition) -> None:
        """The loop stands still while a journal is made, so no other is dialling meanwhile."""

        async def let_the_next_start() -> None:
            await link.has_tried.wait()
            await starting.aclose()

        async with AsyncExitStack() as starting:
            await starting.enter_async_context(self._starting)
            with open_agent(spec) as edition.agent:
                link = edition.agent.link
                try:
                    await edition.agent.run(edition.stop, let_the_next_start)
                finally:
                    edition.agent = None


async def _finish(edition: _Edition) -> None:
    if edition.agent:
        await edition.agent.finish_turns()
    _stop(edition)


def _stop(edition: _Edition) -> None:
    edition.stop.set()
    if edition.agent is None:
        edition.scope.cancel()


def _take(stream: TextIO) -> int:
    """So that no program of an agent's inherits that pipe, and reads the others' tables."""
    pipe, nothing = os.dup(stream.fileno()), os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, stream.fileno())
    os.close(nothing)
    return pipe


async def _lines_of(pipe: int) -> asyncio.StreamReader:
    reader, loop = asyncio.StreamReader(_MAX_ROSTER_BYTES), asyncio.get_running_loop()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(pipe))
    return reader
