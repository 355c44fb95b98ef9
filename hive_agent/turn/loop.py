"""The agent's own turn loop: take mail, run a turn on it, store the answer, and let the mail go."""

import gc
import itertools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol, TypeAlias

import anyio

from hive_agent.core.hive_queue import Slot
from hive_agent.core.journal import Journal
from hive_agent.core.spec import Spec
from hive_agent.core.wakeup import Wakeup
from hive_agent.harness.protocol import Ending, Outcome
from hive_agent.mail.inbox import Inbox, Letter
from hive_agent.mail.outbox import Outbox
from hive_agent.mail.schedules import Firings
from hive_agent.state.alerts import Alerts
from hive_agent.state.header import HeaderPublisher
from hive_agent.state.holds import Holds
from hive_agent.state.memory import MemoryKeeper
from hive_agent.state.progress import ProgressKeeper
from hive_agent.state.settings import LiveSettings
from hive_agent.state.shown_state import Hold, ShownState
from hive_agent.state.transcript import TranscriptKeeper
from hive_agent.turn.attachment import Attachment
from hive_agent.turn.conversation import Conversation
from hive_agent.turn.idle import Idle
from hive_agent.turn.running_turn import RunningTurn
from hive_agent.turn.transitions import is_handled
from swarm_host.backoff import backoff
from swarm_wire import agent_answer
from swarm_wire.agent_answer import Answer
from swarm_wire.agent_memory import Unfinished
from swarm_wire.agent_state import TurnState
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.link import Link
from swarm_wire.client.mailbox import Mailbox
from swarm_wire.client.sender import Sender
from swarm_wire.client.streams import JetStreamError, store
from swarm_wire.codec import encode
from swarm_wire.errors import BrokerAway

_MEMORY_SECONDS = 30
_QUEUED = ShownState(TurnState.QUEUED, "its hive runs as many harnesses as its memory allows")


Finish: TypeAlias = Callable[[RunningTurn, Outcome], Awaitable[None]]


class Tasks(Protocol):
    """What the agent does when it has no mail."""

    changed: Wakeup

    @property
    def is_due(self) -> bool: ...

    @property
    def parked(self) -> Hold | None: ...

    async def take_one(self, finish: Finish) -> None:
        """`finish` is for a turn that has handled mail too."""


@dataclass
class TurnLoop:
    spec: Spec
    link: Link
    mailbox: Mailbox
    sender: Sender
    journal: Journal
    settings: LiveSettings
    progress: ProgressKeeper
    holds: Holds
    alerts: Alerts
    header: HeaderPublisher
    transcript: TranscriptKeeper
    inbox: Inbox
    outbox: Outbox
    firings: Firings
    idle: Idle
    conversation: Conversation
    memory: MemoryKeeper
    attachment: Attachment
    tasks: Tasks
    slot: Slot
    _warm_until: datetime | None = None

    async def run_forever(self) -> None:
        with self.slot:
            while True:
                await self._take_a_step()

    async def store_answer(self) -> None:
        """Returns once the broker has the answer of the last turn that the journal has."""
        if self.journal.unstored_answer():
            # Whoever sees the answer can count on its cost and its schedule marks being stored.
            await self.progress.flush()
        # Read again, since that may have shown the journal to be a removed agent's.
        if (answer := self.journal.unstored_answer()) is None:
            return
        once = {"Nats-Msg-Id": self.sender.message_id("answer", answer.turn)}
        for failures in itertools.count(1):
            try:
                await store(self.link, agent_answer.subject(self.spec.name), encode(answer), once)
                break
            except JetStreamError as error:
                text, mend = f"cannot store an answer: {error}", "run `doctor`"
                self.alerts.set("answer", Alert(AlertCode.BROKER_REFUSES, text, mend))
            except BrokerAway:
                pass  # The header could not say so either.
            await anyio.sleep(backoff(failures, first=0.1, most=1))
        self.journal.answer_stored()
        self.alerts.set("answer")

    @property
    def _reset_is_due(self) -> bool:
        return self.memory.reset_is_due and self.holds.is_informed

    def _next_batch(self) -> list[Letter]:
        self.outbox.send_on_if_resumed()
        self.firings.update()
        self.idle.update()
        return self.conversation.next_batch()

    async def _take_a_step(self) -> None:
        has_mail, conversation = bool(self._next_batch()), self.conversation
        if self.attachment.is_wanted or self._reset_is_due or (has_mail and self.slot.take()):
            await self._converse()
            return
        has_a_task = not has_mail and self.tasks.is_due and not conversation.parked
        if (has_mail or has_a_task) and not self.slot.take():
            self.header.enter(_QUEUED)
            await self._wait()
            return
        self.header.enter(conversation.parked or self.tasks.parked or self.idle.state)
        if has_a_task:
            await self._take_a_task()
        else:
            await self._rest()

    async def _converse(self) -> None:
        await self.settings.read()
        if self.holds.is_informed and not await self.memory.prepare():
            return
        if self.attachment.is_wanted:
            self.slot.take(at_once=True)
            with self.holds.working(), self.memory.in_use():
                await self.attachment.run()
        elif (batch := self._next_batch()) and self.slot.take():
            with self.holds.working():
                await self._take_turn(batch)
            # Cancelled tasks leave cycles that hold the turn's mail, and collections are rare.
            gc.collect(1)
            await self._give_way()

    async def _rest(self) -> None:
        if self._warm_until and (self.slot.is_wanted or self.link.now() >= self._warm_until):
            await self._cool_down()
            return
        if not self._warm_until:
            self.slot.leave()
        await self._wait()

    async def _wait(self) -> None:
        until = parked.until if (parked := self.tasks.parked) else None
        ends = self.firings.next, self.idle.ends, self._warm_until, until
        also = [self.attachment.changed, self.tasks.changed, self.slot.changed]
        await self.conversation.wait(*ends, also=also)

    async def _give_way(self) -> None:
        """If it has more to do, it then goes to the back of the queue."""
        if self.slot.is_wanted:
            await self._cool_down()

    async def _cool_down(self) -> None:
        self._warm_until = None
        await self.conversation.harness.close()
        self.slot.leave()

    async def _take_a_task(self) -> None:
        with self.holds.working():
            await self.conversation.harness.close()  # The task has a harness of its own.
            await self.tasks.take_one(self._finish)
        await self._give_way()

    async def _take_turn(self, batch: list[Letter]) -> None:
        # Up to the very end, so that saving the memory does not hold up the answer.
        with self.memory.in_use():
            turn, outcome = await self.conversation.run(batch)
            if (seconds := self.spec.kind.keep_warm_seconds(self.spec.config)) is not None:
                self._warm_until = self.link.now() + timedelta(seconds=seconds)
            if is_handled(outcome):
                await self._finish(turn, outcome)
            else:
                self.header.enter(self.conversation.parked or self.idle.state)

    async def _finish(self, turn: RunningTurn, outcome: Outcome) -> None:
        text = outcome.text[: agent_answer.MAX_TEXT_CHARS]
        answer = Answer(
            turn.id,
            [letter.mail.id for letter in turn.letters],
            text,
            truncated=len(text) < len(outcome.text),
            interrupted=outcome.ending is Ending.INTERRUPTED,
            success=outcome.success,
        )
        replies = self.outbox.replies(turn.id, turn.chain, turn.letters, text)
        # In one step, so that no crash leaves mail handled and its answer forgotten.
        with self.journal.transaction():
            self.inbox.mark_done(turn.letters)
            self.journal.keep_answer(answer, replies)
            if turn.task is None:
                self.idle.begin(outcome, turn.chain.origin)
                self.memory.set_unfinished(
                    Unfinished(given_up="interrupted" if answer.interrupted else None)
                )
        self.transcript.hurry()
        self.header.enter(self.idle.state)
        await self.header.publish_change()
        self.outbox.send_replies()
        await self.store_answer()
        # Mail that has left the broker must be in the conversation that another hive would get.
        await self.memory.saved_within(_MEMORY_SECONDS)
        for letter in turn.letters:
            if letter.delivery:
                await self.mailbox.ack(letter.delivery)
