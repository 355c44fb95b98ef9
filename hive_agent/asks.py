"""Asking a peer, and answering one.

An answer comes from a side conversation that runs beside the turn loop and has no tool that
reaches other agents. So a busy agent answers, no ask leads to another, and none can deadlock.
"""

import asyncio
import itertools
import secrets
from typing import Any

import anyio
from anyio.abc import TaskGroup

from hive_agent import prompts
from hive_agent.harness import Ending, Harness, Outcome
from hive_agent.meter import Meter
from hive_agent.parts import Parts
from swarm_host.backoff import backoff
from swarm_wire import agent_mail, envelope
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import Ask, AskAnswer, AskOutcome
from swarm_wire.client.mailbox import Delivery
from swarm_wire.errors import MailCode, MailRefused

_AT_ONCE = 2


class Asks:
    def __init__(self, parts: Parts, harness: Harness, tasks: TaskGroup) -> None:
        self._parts = parts
        self._harness = harness
        self._tasks = tasks
        self._open: dict[tuple[str, str], asyncio.Future[AskAnswer]] = {}
        self._slots = anyio.Semaphore(_AT_ONCE)

    async def ask(self, peer: str, question: str, turn: str | None) -> AskAnswer | None:
        """None if the deadline passes first. Raises `MailRefused`."""
        ask = Ask(secrets.token_hex(12), question, agent_mail.ASK_DEADLINE_SECONDS)
        answered = self._open[peer, ask.id] = asyncio.Future[AskAnswer]()
        try:
            with anyio.move_on_after(ask.deadline_seconds):
                self._check_room_for_the_answer()
                await self._parts.sender.post(peer, ask, turn)
                while not (await asyncio.wait([answered], timeout=1))[0]:
                    self._check_room_for_the_answer()
                return answered.result()
            return None
        finally:
            del self._open[peer, ask.id]

    def _check_room_for_the_answer(self) -> None:
        """The inbox cannot drain while this turn waits."""
        if 0 < self._parts.settings.control.value.max_pending <= self._parts.mailbox.held:
            advice = "Your own inbox is full, so no answer can reach you. End your turn first."
            raise MailRefused(MailCode.INBOX_FULL, advice)

    async def on_answer(self, delivery: Delivery, answer: AskAnswer) -> None:
        waiter = self._open.get((delivery.sender, answer.ask))
        if waiter and not waiter.done():
            waiter.set_result(answer)
            self._log(EventType.HANDLED, delivery, answer, code=answer.outcome)
        else:
            self._log(EventType.DROPPED, delivery, answer, code="late")
        await self._parts.mailbox.ack(delivery)

    def on_ask(self, delivery: Delivery, ask: Ask) -> None:
        self._tasks.start_soon(self._answer_in_time, delivery, ask)

    async def _answer_in_time(self, delivery: Delivery, ask: Ask) -> None:
        parts, meter = self._parts, Meter(self._parts)
        waited = (parts.link.now() - delivery.stored_at).total_seconds()
        with (
            parts.brakes.working(),
            anyio.move_on_after(ask.deadline_seconds - waited) as deadline,
        ):
            async with self._slots:
                self._log(EventType.TAKEN, delivery, ask)
                answer = await self._think(delivery.sender, ask, meter)
            await self._deliver(delivery.sender, answer)
            self._log(
                EventType.HANDLED, delivery, ask, code=answer.outcome, text=None, usd=meter.usd
            )
        if deadline.cancelled_caught:
            self._log(EventType.DROPPED, delivery, ask, code="late", usd=meter.usd)
        parts.journal.mark_done(delivery.key)
        await parts.mailbox.ack(delivery)

    async def _run_aside(self, prompt: str, meter: Meter) -> Outcome:
        settings, brakes = self._parts.settings, self._parts.brakes
        await settings.read()
        while not (brakes.released or brakes.hold or brakes.stopping):
            await self._parts.bell.wait()
        if not settings.control.value.mail:
            return Outcome(Ending.FAILED, "its mail is turned off")
        if brakes.released:
            with brakes.until_paused():
                outcome = await self._harness.answer(prompt, settings.effective, meter)
                if outcome.ending is not Ending.HALTED:
                    return outcome
        hold = brakes.hold
        return Outcome(
            Ending.FAILED, f"it is {hold.state}: {hold.reason}" if hold else "it stopped"
        )

    async def _think(self, asker: str, ask: Ask, meter: Meter) -> AskAnswer:
        answer_id = self._parts.sender.message_id("answer", asker, ask.id)
        question = envelope.agent_question(asker, ask.question)
        outcome = await self._run_aside(f"{prompts.side_notice()}\n\n{question}", meter)
        text = outcome.text[: agent_mail.MAX_ASK_ANSWER_CHARS]
        if not outcome.handled:
            return AskAnswer(answer_id, ask.id, AskOutcome.REFUSED, "", text[:500])
        if outcome.ending is Ending.TURN_LIMIT:
            return AskAnswer(
                answer_id, ask.id, AskOutcome.INCOMPLETE, text, "it met its turn limit"
            )
        if not text.strip() and self._harness.has_tools:  # A command may mean to say nothing.
            return AskAnswer(answer_id, ask.id, AskOutcome.INCOMPLETE, "", "it said nothing")
        if len(text) < len(outcome.text):
            return AskAnswer(answer_id, ask.id, AskOutcome.INCOMPLETE, text, "it was too long")
        return AskAnswer(answer_id, ask.id, AskOutcome.COMPLETE, text)

    async def _deliver(self, asker: str, answer: AskAnswer) -> None:
        for refusals in itertools.count(1):
            try:
                await self._parts.sender.post(asker, answer)
                return
            except MailRefused as refusal:
                if not refusal.retryable:
                    return
            await anyio.sleep(backoff(refusals, first=0.25, most=10))

    def _log(
        self, event: EventType, delivery: Delivery, content: Ask | AskAnswer, **fields: Any
    ) -> None:
        self._parts.events.add_mail(
            event, delivery.sender, self._parts.spec.name, content, **fields
        )
