"""Puts one agent together, runs its loops, and takes it apart again."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import anyio

from hive_agent.asks import Asks
from hive_agent.harness import Harness
from hive_agent.harness.claude import ClaudeHarness
from hive_agent.harness.command import CommandHarness
from hive_agent.inbox import Inbox
from hive_agent.journal import Journal
from hive_agent.outbox import Outbox
from hive_agent.parts import Parts
from hive_agent.spec import Spec
from hive_agent.tools import Toolbox
from hive_agent.tools.peer import Peer
from hive_agent.tools.send_message import SendMessage
from hive_agent.turns import Turns
from swarm_host.lifetime import task_group
from swarm_host.locks import locked
from swarm_wire.agent_state import TurnState
from swarm_wire.client.key_file import read_seed
from swarm_wire.errors import SwarmError

_log = logging.getLogger(__name__)

_TOOLS = (SendMessage, Peer)


async def run_agents(specs: list[Spec]) -> None:
    """Runs until cancelled. One agent's end leaves the others running; the last one's is raised."""
    running = len(specs)

    async def run(parts: Parts) -> None:
        nonlocal running
        try:
            await _run(parts)
        except (SwarmError, sqlite3.Error) as error:
            running -= 1
            journal = "its journal failed: " if isinstance(error, sqlite3.Error) else ""
            if not running:
                raise SwarmError(f"{parts.spec.name}: {journal}{error}") from None
            _log.error("%s has stopped: %s%s", parts.spec.name, journal, error)

    with ExitStack() as stack:
        claimed = [stack.enter_context(_claim(spec)) for spec in specs]
        async with task_group() as tasks:
            for parts in claimed:
                tasks.start_soon(run, parts)
            await anyio.sleep_forever()


@contextmanager
def _claim(spec: Spec) -> Iterator[Parts]:
    seed = read_seed(spec.key_file)
    with (
        locked(spec.key_file, f"{spec.name} is already running on this hive; stop that one first"),
        locked(spec.state_dir / "lock", f"another agent is using {spec.harness_dir}"),
        closing(Journal(spec.state_dir / "journal.sqlite")) as journal,
    ):
        spec.make_workdir()
        yield Parts(spec, seed, journal)


async def _run(parts: Parts) -> None:
    harness = _harness(parts)
    try:
        async with task_group() as tasks:
            asks = Asks(parts, harness, tasks)
            inbox, outbox = Inbox(parts, asks), Outbox(parts)
            toolbox = Toolbox([SendMessage(parts, outbox), Peer(parts, asks)])

            async def heartbeat() -> None:
                problem = parts.mailbox.problem
                advice = f"cannot reach its mailbox ({problem}); check its key, and run `apply`"
                await parts.presence.notice("mailbox", problem and advice)
                await parts.presence.publish()
                inbox.changed.set()  # New settings can make waiting mail start a turn.

            tasks.start_soon(parts.link.keep)
            tasks.start_soon(parts.settings.follow, heartbeat)
            tasks.start_soon(parts.mailbox.run)
            tasks.start_soon(parts.events.run)
            tasks.start_soon(outbox.send_replies_forever)
            # Mail that the journal calls handled is acked on sight, so its answer must go first.
            await outbox.flush()
            tasks.start_soon(inbox.sort_forever)
            tasks.start_soon(inbox.bury_forever)
            await Turns(parts, inbox, outbox, harness, toolbox).run_forever()
    finally:
        with anyio.CancelScope(shield=True):
            parts.sender.closed = True
            await harness.close()
            await parts.presence.enter(TurnState.OFFLINE, "it was stopped")
            await parts.mailbox.release()
            await parts.events.close()
            await parts.link.close()


def _harness(parts: Parts) -> Harness:
    if parts.spec.config.chosen_harness == "command":
        return CommandHarness(parts.spec)
    return ClaudeHarness(parts.spec, parts.journal, [tool.definition for tool in _TOOLS])
