"""Runs the agents of one process, each under its locks, until a signal stops them."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import anyio

from hive_agent.agent import run_agent
from hive_agent.equipment import own_harness
from hive_agent.journal import Journal
from hive_agent.parts import Parts
from hive_agent.spec import Spec
from swarm_host.lifetime import task_group, until_signalled
from swarm_host.locks import locked
from swarm_wire.client.key_file import read_seed
from swarm_wire.errors import SwarmError

_log = logging.getLogger(__name__)


async def run_agents(specs: list[Spec]) -> None:
    """One agent's end leaves the others running; the last one's is raised."""
    running, stop = len(specs), anyio.Event()

    async def run(parts: Parts) -> None:
        nonlocal running
        try:
            await run_agent(parts, own_harness(parts), stop)
        except (SwarmError, sqlite3.Error) as error:
            running -= 1
            journal = "its journal failed: " if isinstance(error, sqlite3.Error) else ""
            if not running:
                raise SwarmError(f"{parts.spec.name}: {journal}{error}") from None
            _log.error("%s has stopped: %s%s", parts.spec.name, journal, error)

    with ExitStack() as stack:
        claimed = [stack.enter_context(claim(spec)) for spec in specs]

        async def run_all() -> None:
            async with task_group(wait=True) as tasks:
                for parts in claimed:
                    tasks.start_soon(run, parts)

        await until_signalled(run_all, first=stop.set)


@contextmanager
def claim(spec: Spec) -> Iterator[Parts]:
    seed = read_seed(spec.key_file)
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
        yield Parts(spec, seed, journal)
