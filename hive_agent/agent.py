"""Runs one agent's loops, and brings them to an end."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial

import anyio
from anyio.abc import TaskGroup

from hive_agent.core.journal import Journal
from hive_agent.core.spec import Spec
from hive_agent.core.toolbox import Toolbox
from hive_agent.gateway.gateway import Gateway
from hive_agent.harness.protocol import Harness
from hive_agent.mail.dead_letters import DeadLetters
from hive_agent.mail.dispatch import Dispatch
from hive_agent.mail.outbox import Outbox
from hive_agent.state import config_alerts
from hive_agent.state.alerts import Alerts
from hive_agent.state.header import HeaderPublisher
from hive_agent.state.holds import Holds
from hive_agent.state.memory import MemoryKeeper
from hive_agent.state.progress import ProgressKeeper
from hive_agent.state.settings import LiveSettings
from hive_agent.state.transcript import TranscriptKeeper
from hive_agent.state.turn_log import TurnLog
from hive_agent.stop_reason import explain, first_cause
from hive_agent.subagents.running import Subagents
from hive_agent.tasks.worker import TaskWorker
from hive_agent.turn.attachment import Attachment
from hive_agent.turn.conversation import Conversation
from hive_agent.turn.host_questions import HostQuestions
from hive_agent.turn.loop import TurnLoop
from swarm_host.lifetime import task_group
from swarm_wire import agent_signal
from swarm_wire.agent_signal import Signal
from swarm_wire.agent_state import STOPPED, TurnState
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.link import Link
from swarm_wire.client.mailbox import Mailbox
from swarm_wire.client.sender import Sender
from swarm_wire.errors import SwarmError

_log = logging.getLogger(__name__)


@dataclass
class Agent:
    """`factory` makes one."""

    spec: Spec
    link: Link
    journal: Journal
    mailbox: Mailbox
    events: EventLog
    sender: Sender
    settings: LiveSettings
    progress: ProgressKeeper
    holds: Holds
    alerts: Alerts
    header: HeaderPublisher
    transcript: TranscriptKeeper
    turn_log: TurnLog
    outbox: Outbox
    dead_letters: DeadLetters
    dispatch: Dispatch
    host_questions: HostQuestions
    gateway: Gateway
    harness: Harness
    conversation: Conversation
    loop: TurnLoop
    subagents: Subagents
    toolbox: Toolbox
    memory: MemoryKeeper
    attachment: Attachment
    task_worker: TaskWorker
    in_its_new_role: Callable[[], "Agent"]

    async def run(
        self,
        stop: anyio.Event | asyncio.Event,
        beside: Callable[[], Coroutine[None, None, None]] | None = None,
    ) -> "Agent | None":
        """Once `stop` is set, running turns get their grace period. Cancelling it gives them none.

        `beside` runs for as long as the agent does. If its role changes, it returns the agent that
        is to run in its place.
        """
        why, restarts = STOPPED, False
        try:
            async with task_group() as tasks:
                tasks.start_soon(self.link.keep)
                tasks.start_soon(self.progress.store_forever)
                tasks.start_soon(self.transcript.store_forever)
                tasks.start_soon(self.turn_log.store_forever)
                tasks.start_soon(self.memory.save_forever)
                # Inside, so that what the last turns spend as they are cut is still stored.
                await self._work_until(stop, beside)
                with anyio.move_on_after(1 if self.link.connected else 0):
                    await self.progress.flush()
                    await self.transcript.flush()
                    await self.memory.saved_within(1)
                    await self.turn_log.flush()
            restarts = not stop.is_set()
        except Exception as error:
            why = explain(error, self.spec)
            if isinstance(first_cause(error), sqlite3.Error):
                raise SwarmError(why) from None
            raise
        finally:
            with anyio.CancelScope(shield=True):
                await self._leave(why, restarts=restarts)
        return self.in_its_new_role() if restarts else None

    async def finish_turns(self) -> None:
        """Starts no more, and waits for those that are running, however long they take."""
        if self.holds.busy:
            text = "it restarts with its edited table once its running turns have ended"
            _log.info("%s: %s", self.spec.name, text)
            mend = "wait, or end them with `interrupt`"
            self.alerts.set("restart", Alert(AlertCode.SETTINGS_STALE, text, mend))
        await self.holds.finish_work()
        self.alerts.set("restart")

    async def _work_until(
        self,
        stop: anyio.Event | asyncio.Event,
        beside: Callable[[], Coroutine[None, None, None]] | None,
    ) -> None:
        name, grace = self.spec.name, self.spec.config.grace_seconds
        try:
            async with task_group() as tasks:
                tasks.start_soon(self._run_loops, tasks)
                if beside:
                    tasks.start_soon(beside)
                async with task_group() as waiting:
                    waiting.start_soon(self._finish_for_a_new_role, waiting.cancel_scope)
                    await stop.wait()
                if self.holds.busy and grace and self.spec.kind.pausable:
                    text = "%s: its turn has %g s to finish; a second signal ends it now"
                    _log.info(text, name, grace)
                with anyio.move_on_after(grace):
                    await self.holds.finish_work()
        finally:
            self.sender.closed = True
            await self.harness.close()
            await self.gateway.close()

    async def _finish_for_a_new_role(self, waiting: anyio.CancelScope) -> None:
        while not self.settings.role.is_outdated:
            await self.settings.changed.wait()
        await self.finish_turns()
        waiting.cancel()

    async def _run_loops(self, tasks: TaskGroup) -> None:
        self.alerts.set("ignored keys", config_alerts.ignored_keys(self.spec))
        self.alerts.set("missing folders", config_alerts.missing_folders(self.spec))
        self.alerts.set("login", config_alerts.no_key(self.spec))
        self.alerts.set("program", config_alerts.no_program(self.spec))
        self.alerts.set("gateway", config_alerts.bypasses_the_gateway(self.spec))
        self.settings.on_signal = partial(self._on_signal, tasks)
        self.settings.on_drop = self.mailbox.unsettle
        self.conversation.inbox.on_gone = self.conversation.forget
        self.subagents.recover(tasks)
        self.task_worker.recover()
        showing = self._heartbeat, self.header.publish_change, self.header.repeat
        tasks.start_soon(self.settings.follow, *showing, self._is_idle)
        tasks.start_soon(self.header.publish_changes_forever)
        tasks.start_soon(self.holds.watch_forever)
        tasks.start_soon(self.mailbox.run)
        tasks.start_soon(self.events.run)
        tasks.start_soon(self.host_questions.take_up_open_ones, tasks)
        tasks.start_soon(self.outbox.send_replies_forever)
        # Mail that the journal calls handled is acked on sight, so its answer must go first.
        await self.loop.store_answer()
        tasks.start_soon(self.dispatch.run_forever)
        tasks.start_soon(self.dead_letters.bury_forever)
        tasks.start_soon(self.subagents.wake_forever)
        tasks.start_soon(self.subagents.tree.publish_forever)
        tasks.start_soon(self.task_worker.offers.follow_forever)
        tasks.start_soon(self.task_worker.put_down_forever)
        await self.loop.run_forever()

    def _is_idle(self) -> bool:
        return not (self.holds.busy or self.mailbox.unacked or self.mailbox.problem)

    async def _heartbeat(self) -> None:
        self.dispatch.report_mailbox()  # No sooner, since most such trouble passes in a moment.
        await self.header.publish()
        self.journal.free_memory()

    def _on_signal(self, tasks: TaskGroup, heard: Signal) -> None:
        signal = heard.signal
        if signal == agent_signal.ATTACH and heard.terminal and not self.sender.closed:
            tasks.start_soon(self.attachment.wait_for_the_turn, heard.terminal)
        elif signal == agent_signal.SET_ASIDE:
            self.conversation.set_aside()
        elif signal == agent_signal.RESTORED:
            self.progress.fall_behind()
            self.memory.fall_behind()
        elif signal == agent_signal.INTERRUPT:
            self.subagents.interrupt()
            self.attachment.interrupt()
            self.task_worker.interrupt()
            self.conversation.interrupt()

    async def _leave(self, why: str, *, restarts: bool) -> None:
        try:
            if not restarts:
                self.header.enter(TurnState.OFFLINE, why)
                await self.header.publish()
        finally:
            await self.mailbox.release()
            await self.events.close()
            await self.link.close()
