"""Runs the agents of one process, each under its locks, until a signal stops them."""

import logging
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from hive_agent import stop_reason
from hive_agent.agent import Agent
from hive_agent.core.journal import Journal
from hive_agent.core.spec import Spec, WorkdirVanished
from hive_agent.core.toolbox import Tool
from hive_agent.factory import build_agent
from swarm_host import open_files
from swarm_host.lifetime import FINISH_SIGNAL, task_group, until_signalled
from swarm_host.locks import locked
from swarm_host.systemd import Notifier
from swarm_wire.errors import SwarmError

_log = logging.getLogger(__name__)

_HEALTH_SECONDS = 2
_TELL_EVERY = 100


async def run_agents(specs: list[Spec], health_file: Path | None = None) -> None:
    """One agent's failure leaves the others running; the last one's is raised."""
    if problem := open_files.make_room(len(specs), open_files.OF_AN_AGENT):
        raise SwarmError(problem)
    notifier = Notifier()
    with closing(_Agents(specs)) as agents:
        agents.open_all()

        async def run_all() -> None:
            with anyio.open_signal_receiver(FINISH_SIGNAL) as asked_to_finish:
                async with task_group() as beside:
                    if agents.running:
                        # With no broker too: it may start first, and a restart would mend nothing.
                        beside.start_soon(notifier.stay_ready)
                    if health_file:
                        beside.start_soon(agents.touch_while_well, health_file)
                    beside.start_soon(agents.finish_when, asked_to_finish)
                    await agents.run(beside)

        await until_signalled(run_all, first=agents.stop.set)


class _Agents:
    def __init__(self, specs: list[Spec]) -> None:
        self._specs = specs
        self._opened: dict[str, ExitStack] = {}
        self._unopened: list[tuple[Spec, Exception]] = []
        self._failed = 0
        self.running: dict[str, Agent] = {}
        self.stop = anyio.Event()

    def open_all(self) -> None:
        """Before any connects: making a journal takes several syncs, and the loop stands still."""
        for number, spec in enumerate(self._specs, 1):
            self._opened[spec.name] = stack = ExitStack()
            try:
                self.running[spec.name] = stack.enter_context(open_agent(spec))
            except Exception as error:
                self._unopened.append((spec, error))
            if number % _TELL_EVERY == 0:
                _log.info("opened the journals of %d of %d agents", number, len(self._specs))

    def close(self) -> None:
        for stack in self._opened.values():
            stack.close()

    async def run(self, beside: TaskGroup) -> None:
        async def run_one(agent: Agent) -> None:
            try:
                with self._opened[agent.spec.name]:  # So that it can be started elsewhere.
                    while successor := await agent.run(self.stop):
                        self.running[agent.spec.name] = agent = successor
            except Exception as error:
                del self.running[agent.spec.name]
                await self._report(agent.spec, error, beside)

        async with task_group(wait=True) as tasks:
            for spec, error in self._unopened:
                tasks.start_soon(self._report, spec, error, beside)
            for agent in self.running.values():
                tasks.start_soon(run_one, agent)

    async def finish_when(self, asked: AsyncIterator[object]) -> None:
        await anext(asked)
        async with task_group(wait=True) as tasks:
            for agent in self.running.values():
                tasks.start_soon(agent.finish_turns)
        self.stop.set()

    async def touch_while_well(self, path: Path) -> None:
        """An agent has one connection, so a health check cannot ask the broker in its name."""
        while len(self.running) == len(self._specs):
            if all(agent.mailbox.settled for agent in self.running.values()):
                path.touch()
            await anyio.sleep(_HEALTH_SECONDS)

    async def _report(self, spec: Spec, error: Exception, beside: TaskGroup) -> None:
        why = stop_reason.report(error, spec)
        if self.running:
            self._failed += 1
            _log.error("%s has stopped: %s", spec.name, why)
            beside.start_soon(stop_reason.show_offline_patiently, spec, why)
            return
        await stop_reason.show_offline(spec, why)
        self._failed += 1
        if self._failed < len(self._specs):
            _log.error("%s has stopped: %s", spec.name, why)
        else:
            raise SwarmError(why if why.startswith(f"{spec.name} ") else f"{spec.name}: {why}")


@contextmanager
def open_agent(spec: Spec, program_tools: Sequence[Tool] = ()) -> Iterator[Agent]:
    """Takes its locks and opens its journal, for as long as the block lasts."""
    dialer, mend = spec.dialer(), spec.kind.if_already_running
    with (
        locked(spec.key_file, f"{spec.name} is already running on this hive", mend),
        locked(spec.state_dir / "lock", f"another agent is using {spec.harness_dir}"),
        closing(Journal(spec.state_dir / "journal.sqlite")) as journal,
    ):
        if "workdir" in spec.kind.keys:
            with suppress(WorkdirVanished):  # Its first turn parks it until the folder is back.
                spec.make_workdir()
        yield build_agent(spec, dialer, journal, program_tools)
