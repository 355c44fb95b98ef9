"""Puts one agent together, runs its loops, and takes it apart again."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable, Coroutine

import anyio
from anyio.abc import TaskGroup

from hive_agent import prompts
from hive_agent.asks import Asks
from hive_agent.conversation import Conversation
from hive_agent.dead_letters import DeadLetters
from hive_agent.equipment import added_tools, subagent_harness
from hive_agent.failure import explain, first_cause
from hive_agent.harness import Harness
from hive_agent.inbox import Inbox
from hive_agent.outbox import Outbox
from hive_agent.parts import Parts
from hive_agent.sorting import sort_forever
from hive_agent.subagents.mail import TreeMail
from hive_agent.subagents.running import Subagents
from hive_agent.tools import Toolbox
from hive_agent.tools.ask_operator import AskOperator
from hive_agent.tools.peer import Peer
from hive_agent.tools.send_message import SendMessage
from hive_agent.tools.subagents import ListSubagents, SpawnSubagent, StopSubagent
from hive_agent.turns import Turns
from swarm_host.lifetime import task_group
from swarm_wire import agent_signal
from swarm_wire.agent_state import TurnState
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.errors import SwarmError

_log = logging.getLogger(__name__)


async def run_agent(
    parts: Parts,
    harness: Harness,
    stop: anyio.Event | asyncio.Event,
    beside: Callable[[Toolbox], Coroutine[None, None, None]] | None = None,
) -> None:
    """Once `stop` is set, running turns get their grace period. Cancelling it gives them none.

    `beside` runs as long as the agent does, and may call its tools outside any turn.
    """
    why = "it was stopped"
    try:
        async with task_group() as tasks:
            tasks.start_soon(parts.link.keep)
            tasks.start_soon(parts.progress.store_forever)
            # Inside, so that what the last turns spend as they are cut is still stored.
            try:
                async with task_group() as work:
                    agent = _Agent(parts, harness, work)
                    work.start_soon(agent.run_forever)
                    if beside:
                        work.start_soon(beside, agent.toolbox)
                    await stop.wait()
                    await _come_to_rest(parts)
            finally:
                parts.sender.closed = True
                await harness.close()
            with anyio.move_on_after(1 if parts.link.connected else 0):
                await parts.progress.flush()
    except Exception as error:
        why = explain(error, parts.spec)
        if isinstance(first_cause(error), sqlite3.Error):
            raise SwarmError(why) from None
        raise
    finally:
        with anyio.CancelScope(shield=True):
            try:
                parts.presence.enter(TurnState.OFFLINE, why)
                await parts.presence.publish()
            finally:
                await parts.mailbox.release()
                await parts.events.close()
                await parts.link.close()


async def finish_turns(parts: Parts) -> None:
    """Starts no more, and waits for those that are running, however long they take."""
    if parts.brakes.busy:
        text = "it restarts with its edited table once its running turns have ended"
        _log.info("%s: %s", parts.spec.name, text)
        mend = "wait, or end them with `interrupt`"
        parts.alerts.set("restart", Alert(AlertCode.SETTINGS_STALE, text, mend))
    await parts.brakes.come_to_rest()
    parts.alerts.set("restart")


async def _come_to_rest(parts: Parts) -> None:
    grace = parts.spec.config.grace_seconds
    if parts.brakes.busy and grace and not parts.spec.over_mcp:
        name = parts.spec.name
        _log.info("%s: its turn has %g s to finish; a second signal ends it now", name, grace)
    with anyio.move_on_after(grace):
        await parts.brakes.come_to_rest()


class _Agent:
    def __init__(self, parts: Parts, harness: Harness, tasks: TaskGroup) -> None:
        self._parts = parts
        self._tasks = tasks
        self._harness = harness
        self._dead_letters = DeadLetters(parts)
        self._inbox = Inbox(parts, self._dead_letters.add)
        self._outbox = Outbox(parts)
        self._asks = Asks(parts, harness, tasks)
        self._subagents = subagents = Subagents(
            parts, self._inbox, tasks, lambda one: (subagent_harness(parts, one), for_all)
        )
        for_all: Toolbox = Toolbox(
            SendMessage(parts, self._outbox, TreeMail(parts, subagents)),
            *(tool(parts, subagents) for tool in (SpawnSubagent, ListSubagents, StopSubagent)),
            AskOperator(parts),
            *added_tools(parts.spec),
        )
        self.toolbox = for_all.with_tools(Peer(parts, self._asks))
        self._conversation = Conversation(parts, self._inbox, harness, self.toolbox)
        parts.settings.on_signal = self._on_signal

    async def run_forever(self) -> None:
        parts, start = self._parts, self._tasks.start_soon
        self._subagents.recover()
        start(parts.settings.follow, self._heartbeat, parts.presence.publish_change)
        start(parts.presence.publish_changes_forever)
        start(parts.brakes.watch_forever)
        start(parts.mailbox.run)
        start(parts.events.run)
        start(self._outbox.send_replies_forever)
        # Mail that the journal calls handled is acked on sight, so its answer must go first.
        await self._outbox.flush()
        start(sort_forever, parts, self._inbox, self._asks, self._dead_letters)
        start(self._dead_letters.bury_forever)
        start(self._subagents.wake_forever)
        turns = Turns(parts, self._inbox, self._outbox, self._conversation, self._harness)
        await turns.run_forever()

    async def _heartbeat(self) -> None:
        parts, problem = self._parts, self._parts.mailbox.problem
        text, mend = f"cannot reach its mailbox ({problem})", "check its key, and run `apply`"
        alert = Alert(AlertCode.BROKER_REFUSES, text, mend)
        parts.alerts.set("mailbox", alert if problem else None)
        await parts.presence.publish()
        parts.bell.ring()  # Time has passed, and the day may have turned.

    def _on_signal(self, signal: str) -> None:
        if signal == agent_signal.SET_ASIDE:
            self._conversation.set_aside()
        elif signal == agent_signal.RESTORED:
            self._parts.progress.fall_behind()
        elif signal == agent_signal.INTERRUPT:
            self._subagents.interrupt()
            # Its conversation keeps the unfinished work, which it would otherwise take up again.
            if self._conversation.interrupt() and self._harness.has_tools:
                self._subagents.tree.tell(self._parts.spec.name, prompts.INTERRUPTED)
