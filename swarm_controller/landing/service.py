"""Runs a lander for each project that has open tasks, and keeps the tasks' alerts and storage."""

import asyncio
import logging
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field

import anyio

from swarm_controller.actions import task_alerts
from swarm_controller.landing import cleanup, lease
from swarm_controller.landing.lander import Lander
from swarm_controller.landing.mirror import Mirror
from swarm_host.backoff import backoff
from swarm_host.config.loading import load_config
from swarm_host.config.projects import ProjectConfig, is_url
from swarm_host.layout import SwarmDir
from swarm_host.lifetime import task_group
from swarm_host.locks import Locked
from swarm_wire import task_log
from swarm_wire.client.link import Link
from swarm_wire.client.live_board import LiveBoard
from swarm_wire.client.projects import read_tip
from swarm_wire.errors import BrokerAway, SwarmError
from swarm_wire.names import OPERATOR
from swarm_wire.task_log import Trouble
from swarm_wire.task_states import OPEN

_log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
_READ_SECONDS = 5
_LINGER_SECONDS = 60
"""After its last task, so that the next need not start its processes again."""


async def land_forever(swarm: SwarmDir, link: Link) -> None:
    """It does nothing until `apply` has been run here with a project in `swarm.toml`."""
    applied, live = _Applied(swarm), LiveBoard(link, OPERATOR)
    while not applied.projects():
        await anyio.sleep(_LOOK_SECONDS)
    running: dict[str, _Running] = {}
    changed = asyncio.Event()

    def on_change() -> None:
        for event in (changed, *(one.woken for one in running.values())):
            event.set()

    live.on_change = on_change
    async with live.listening(), task_group() as tasks:
        tasks.start_soon(_read_forever, live)
        tasks.start_soon(task_alerts.publish_forever, link, live, changed)
        tasks.start_soon(cleanup.clean_forever, link, live)
        while True:
            wanted = applied.projects()
            for name in [name for name, one in running.items() if one.config != wanted.get(name)]:
                running.pop(name).scope.cancel()
            for name in wanted.keys() - running.keys():
                running[name] = _Running(swarm, link, live, name, wanted[name])
                tasks.start_soon(running[name].run_forever)
            await anyio.sleep(_LOOK_SECONDS)


async def _read_forever(live: LiveBoard) -> None:
    while True:
        seconds: float = _LOOK_SECONDS
        with suppress(SwarmError):
            await live.catch_up()
            seconds = _READ_SECONDS
        await live.wait_for_news(seconds)


@dataclass
class _Applied:
    swarm: SwarmDir
    _version: object = None
    _projects: dict[str, ProjectConfig] = field(default_factory=dict)

    def projects(self) -> dict[str, ProjectConfig]:
        with suppress(OSError, SwarmError):
            about = self.swarm.applied_config.stat()
            if (version := (about.st_ino, about.st_mtime_ns)) != self._version:
                self._version = version
                self._projects = load_config(self.swarm.applied_config).projects
        return self._projects


@dataclass
class _Running:
    swarm: SwarmDir
    link: Link
    live: LiveBoard
    name: str
    config: ProjectConfig

    def __post_init__(self) -> None:
        self.scope, self.woken = anyio.CancelScope(), asyncio.Event()
        self._failures = 0

    async def run_forever(self) -> None:
        with self.scope:
            while True:
                with suppress(Locked, lease.LeaseTaken, BrokerAway):
                    await self._serve_if_wanted()
                await self._wait(1)

    async def _serve_if_wanted(self) -> None:
        """It also looks once at a project that is new."""
        try:
            if self._is_needed or not await read_tip(self.link, self.name):
                with lease.own_folder(self.swarm, self.name):
                    async with lease.holding(self.link, self.swarm, self.name):
                        await self._serve()
        except (Locked, lease.LeaseTaken, BrokerAway):
            raise
        except (SwarmError, OSError) as error:
            await self._tell_of(error)

    async def _serve(self) -> None:
        mirror, lander = Mirror(self.swarm, self.name, self.config), None
        board, busy_at = await self.live.catch_up(), time.monotonic()
        try:
            async with task_group() as tasks:
                lander = Lander(self.link, self.live, mirror, tasks, self.woken.set)
                while self.live.board is board and time.monotonic() - busy_at < _LINGER_SECONDS:
                    await self._step(lander)
                    await self._wait(1)
                    busy_at = time.monotonic() if self._is_needed else busy_at
        finally:
            if lander:
                await lander.checks.close()

    async def _step(self, lander: Lander) -> None:
        """After a failure the checks that are running go on."""
        try:
            await self._show(await lander.step())
            self._failures = 0
        except BrokerAway:
            pass
        except (SwarmError, OSError) as error:
            await self._tell_of(error)

    async def _tell_of(self, error: SwarmError | OSError) -> None:
        problem, mend = (
            (error.problem, error.mend) if isinstance(error, SwarmError) else (error, "")
        )
        with suppress(SwarmError):
            has_a_tip = await read_tip(self.link, self.name)
            mend = f"{mend or 'mend that cause'}; it tries again by itself"
            await self._show(Trouble(str(problem), mend, "landing" if has_a_tip else "work"))
        self._failures += 1
        await anyio.sleep(backoff(self._failures, 0.5, 30 if is_url(self.config.repo) else 3))

    async def _show(self, trouble: Trouble | None) -> None:
        """Git's words may differ with each try, and each entry is kept."""
        shown = self.live.board.troubles.get(self.name)
        if (trouble and _gist(trouble)) != (shown and _gist(shown)):
            if trouble:
                _log.warning("%s: %s", self.name, trouble.text)
            await self.live.append(task_log.SWARM, task_log.Troubled(self.name, trouble))

    @property
    def _is_needed(self) -> bool:
        board = self.live.board
        return self.name in board.troubles or bool(board.in_state(*OPEN, project=self.name))

    async def _wait(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            await self.woken.wait()
        self.woken.clear()


def _gist(trouble: Trouble) -> tuple[str, str]:
    return re.sub(r"\S*\d\S*", "", trouble.text), trouble.stops
