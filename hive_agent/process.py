"""Runs the agents of one process, each under its locks, until a signal stops them."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import anyio

from hive_agent.agent import run_agent
from hive_agent.equipment import own_harness
from hive_agent.journal import Journal
from hive_agent.parts import Parts
from hive_agent.spec import Spec
from swarm_host import open_files
from swarm_host.lifetime import task_group, until_signalled
from swarm_host.locks import locked
from swarm_host.systemd import Notifier
from swarm_wire.errors import SwarmError

_log = logging.getLogger(__name__)

_HEALTH_SECONDS = 2
_TELL_EVERY = 100


async def run_agents(specs: list[Spec], health_file: Path | None = None) -> None:
    """One agent's end leaves the others running; the last one's is raised."""
    # Two locks, the journal's three files and a connection; then the pipes of its harnesses.
    if problem := open_files.make_room(len(specs), least=7, most=20):
        raise SwarmError(problem)
    running, stop, notifier = len(specs), anyio.Event(), Notifier()

    async def run(parts: Parts) -> None:
        nonlocal running
        try:
            await run_agent(parts, own_harness(parts), stop)
        except SwarmError as error:
            running -= 1
            if not running:
                raise SwarmError(f"{parts.spec.name}: {error}") from None
            _log.error("%s has stopped: %s", parts.spec.name, error)

    with ExitStack() as stack:
        claimed: list[Parts] = []
        for spec in specs:
            claimed.append(stack.enter_context(claim(spec)))
            if len(claimed) % _TELL_EVERY == 0:  # Making a journal takes several syncs.
                _log.info("opened the journals of %d of %d agents", len(claimed), len(specs))

        async def run_all() -> None:
            async with task_group() as beside, task_group(wait=True) as tasks:
                # Ready with no broker too: it may start first, and a restart would mend nothing.
                beside.start_soon(notifier.stay_ready)
                if health_file:
                    beside.start_soon(_touch_while_well, health_file, claimed)
                for parts in claimed:
                    tasks.start_soon(run, parts)

        await until_signalled(run_all, first=stop.set)


async def _touch_while_well(path: Path, agents: list[Parts]) -> None:
    """An agent has one connection, so a health check cannot ask the broker in its name."""
    while True:
        if all(parts.mailbox.settled for parts in agents):
            path.touch()
        await anyio.sleep(_HEALTH_SECONDS)


@contextmanager
def claim(spec: Spec) -> Iterator[Parts]:
    dialer = spec.dialer()
    mend = "stop that one first"
    if spec.over_mcp:
        mend = "give each MCP client an agent of its own, enrolled with `add-agent NAME --external`"
    with (
        locked(spec.key_file, f"{spec.name} is already running on this hive; {mend}"),
        locked(spec.state_dir / "lock", f"another agent is using {spec.harness_dir}"),
        closing(Journal(spec.state_dir / "journal.sqlite")) as journal,
    ):
        if not spec.over_mcp:
            spec.make_workdir()
        yield Parts(spec, dialer, journal)
