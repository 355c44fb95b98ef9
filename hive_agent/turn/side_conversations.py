"""Answers a peer's ask in a side conversation, which runs beside the turn loop.

It has no tool that reaches other agents. So a busy agent answers, no ask leads to another, and none
can deadlock.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import anyio

from hive_agent.core import prompts
from hive_agent.core.hive_queue import Slot
from hive_agent.core.journal import Journal
from hive_agent.harness.protocol import Ending, Harness, Outcome
from hive_agent.state.holds import Holds
from hive_agent.state.memory import MemoryKeeper
from hive_agent.state.settings import LiveSettings
from hive_agent.turn.meter import Meter
from hive_agent.turn.transitions import is_handled
from swarm_host.backoff import backoff
from swarm_wire import agent_mail, envelope
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import Ask, AskAnswer, AskOutcome
from swarm_wire.agent_turns import TurnResult
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.link import Link
from swarm_wire.client.mailbox import Delivery, Mailbox
from swarm_wire.client.sender import Sender
from swarm_wire.errors import MailRefused

_AT_ONCE = 2


@dataclass
class SideConversations:
    agent: str
    link: Link
    sender: Sender
    mailbox: Mailbox
    journal: Journal
    events: EventLog
    settings: LiveSettings
    holds: Holds
    harness: Harness
    memory: MemoryKeeper
    new_meter: Callable[[], Meter]
    new_slot: Callable[[], Slot]

    def __post_init__(self) -> None:
        self._at_once = anyio.Semaphore(_AT_ONCE)

    async def answer_ask(self, delivery: Delivery, ask: Ask) -> None:
        meter = self.new_meter()
        waited = (self.link.now() - delivery.stored_at).total_seconds()
        with (
            self.holds.working(),
            anyio.move_on_after(ask.deadline_seconds - waited) as deadline,
        ):
            async with self._at_once:
                self._log(EventType.TAKEN, delivery, ask)
                answer = await self._think(delivery.sender, ask, meter)
            await self._deliver(delivery.sender, answer)
            self._log(
                EventType.HANDLED, delivery, ask, code=answer.outcome, text=None, usd=meter.usd
            )
        if deadline.cancelled_caught:
            self._log(EventType.DROPPED, delivery, ask, code="late", usd=meter.usd)
        meter.record(TurnResult.ASIDE, self.settings.effective)
        self.journal.mark_done(delivery.key)
        await self.mailbox.ack(delivery)

    async def _run_aside(self, prompt: str, meter: Meter) -> Outcome:
        settings, holds = self.settings, self.holds
        await settings.read()
        while not (holds.may_start or holds.hold or holds.stopping):
            await holds.changed.wait()
        while holds.may_start and not await self.memory.prepare():
            pass
        if not settings.control.mail:
            return Outcome(Ending.FAILED, "its mail is turned off")
        if holds.may_start:
            # Its asker holds a slot, so to wait for one could be to wait for ever.
            with holds.until_paused(), self.new_slot() as slot:
                slot.take(at_once=True)
                outcome = await self.harness.run_aside(prompt, settings.effective, meter)
                if outcome.ending is not Ending.HALTED:
                    return outcome
        hold = holds.hold
        return Outcome(
            Ending.FAILED, f"it is {hold.state}: {hold.reason}" if hold else "it stopped"
        )

    async def _think(self, asker: str, ask: Ask, meter: Meter) -> AskAnswer:
        answer_id = self.sender.message_id("answer", asker, ask.id)
        question = envelope.agent_question(asker, ask.question)
        outcome = await self._run_aside(f"{prompts.side_notice()}\n\n{question}", meter)
        text = outcome.text[: agent_mail.MAX_ASK_ANSWER_CHARS]
        if not is_handled(outcome):
            return AskAnswer(answer_id, ask.id, AskOutcome.REFUSED, "", text[:500])
        if outcome.ending is Ending.TURN_LIMIT:
            return AskAnswer(
                answer_id, ask.id, AskOutcome.INCOMPLETE, text, "it met its turn limit"
            )
        if not text.strip() and self.harness.kind.has_tools:  # A command may mean to say nothing.
            return AskAnswer(answer_id, ask.id, AskOutcome.INCOMPLETE, "", "it said nothing")
        if len(text) < len(outcome.text):
            return AskAnswer(answer_id, ask.id, AskOutcome.INCOMPLETE, text, "it was too long")
        return AskAnswer(answer_id, ask.id, AskOutcome.COMPLETE, text)

    async def _deliver(self, asker: str, answer: AskAnswer) -> None:
        for refusals in itertools.count(1):
            try:
                await self.sender.post(asker, answer)
                return
            except MailRefused as refusal:
                if not refusal.retryable:
                    return
            await anyio.sleep(backoff(refusals, first=0.25, most=10))

    def _log(self, event: EventType, delivery: Delivery, content: Ask, **fields: Any) -> None:
        self.events.add_mail(event, delivery.sender, self.agent, content, **fields)
