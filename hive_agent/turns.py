"""The turn loop: take mail, run the harness on it, and only then let the mail go.

How a turn ends decides what becomes of its mail:

    answered          it is journaled, answered, and then acked
    failed, or dies   it is tried again alone, and buried after three attempts
    in an outage      it waits while the agent is parked; no attempt counts
    by a shutdown     it stays in the broker; no attempt counts
"""

import logging

import anyio

from hive_agent import batching
from hive_agent.harness import Ending, Harness, Outcome
from hive_agent.inbox import Inbox, Letter
from hive_agent.outbox import HOP_NOTICE, Outbox
from hive_agent.parts import Parts
from hive_agent.running_turn import RunningTurn
from hive_agent.tools import Toolbox
from swarm_host.backoff import backoff
from swarm_wire import agent_answer
from swarm_wire.agent_answer import Answer
from swarm_wire.agent_events import EventType
from swarm_wire.agent_inference import Effective
from swarm_wire.agent_state import TurnState
from swarm_wire.names import OPERATOR

_log = logging.getLogger(__name__)


class Turns:
    def __init__(
        self, parts: Parts, inbox: Inbox, outbox: Outbox, harness: Harness, toolbox: Toolbox
    ) -> None:
        self._parts = parts
        self._inbox = inbox
        self._outbox = outbox
        self._harness = harness
        self._toolbox = toolbox if harness.has_tools else None
        self._outages = 0

    async def run_forever(self) -> None:
        while True:
            self._inbox.changed.clear()
            if not self._next_batch():
                await self._parts.presence.enter(TurnState.IDLE)
                await self._inbox.changed.wait()
                continue
            await self._parts.settings.read()
            if batch := self._next_batch():
                await self._run(RunningTurn(self._parts, self._inbox, self._toolbox, batch))

    def _next_batch(self) -> list[Letter]:
        max_pending = self._parts.settings.control.value.max_pending
        return batching.next_turn(self._inbox.waiting(), max_pending)

    async def _run(self, turn: RunningTurn) -> None:
        parts = self._parts
        try:
            on = await parts.presence.begin_turn()
            if any(letter.sender == OPERATOR for letter in turn.letters):
                await parts.presence.notice(HOP_NOTICE, None)
            parts.events.add(EventType.TURN_STARTED, turn=turn.id, model=on.model, effort=on.effort)
            outcome = await self._harness.run_turn(turn, on)
        except anyio.get_cancelled_exc_class():
            parts.journal.give_back(letter.key for letter in turn.letters)
            parts.events.add(EventType.TURN_ENDED, turn=turn.id, code="stopped")
            raise
        parts.events.add(EventType.TURN_ENDED, turn=turn.id, code=outcome.ending, text=outcome.text)
        await self._report_fallback(turn, on, outcome.fell_back_to)
        self._outages = self._outages + 1 if outcome.ending is Ending.OUTAGE else 0
        if outcome.ending is Ending.OUTAGE:
            await self._park(turn, outcome, on)
        elif outcome.ending is Ending.FAILED:
            await self._fail(turn, outcome)
        else:
            await self._finish(turn, outcome)

    async def _report_fallback(self, turn: RunningTurn, on: Effective, model: str | None) -> None:
        text = model and f"its last turn fell back from {on.model} to {model}"
        if text:
            _log.warning("%s: %s", self._parts.spec.name, text)
            self._parts.events.add(EventType.MODEL_FALLBACK, turn=turn.id, text=text)
        await self._parts.presence.notice("fallback", text)

    async def _finish(self, turn: RunningTurn, outcome: Outcome) -> None:
        text = outcome.text[: agent_answer.MAX_TEXT_CHARS]
        ids = [letter.mail.id for letter in turn.letters]
        answer = Answer(turn.id, ids, text, truncated=len(text) < len(outcome.text))
        replies = self._outbox.replies(turn.id, turn.chain, turn.letters, text)
        self._parts.journal.finish([letter.key for letter in turn.letters], answer, replies)
        turn.log_mail(EventType.HANDLED, turn.letters, text=None)
        await self._parts.presence.enter(TurnState.IDLE)
        await self._outbox.flush()
        await self._inbox.let_go(turn.letters)

    async def _fail(self, turn: RunningTurn, outcome: Outcome) -> None:
        _log.warning("%s: a turn failed: %s", self._parts.spec.name, outcome.text)
        self._parts.journal.fail([letter.key for letter in turn.letters], outcome.text)
        self._inbox.put_back(turn.letters)
        await self._parts.presence.enter(TurnState.IDLE)
        await anyio.sleep(backoff(turn.letters[0].attempts, first=0.25, most=1))

    async def _park(self, turn: RunningTurn, outcome: Outcome, on: Effective) -> None:
        """Until it is time to try again, or the operator changes the model or the effort."""
        _log.warning("%s: parked: %s", self._parts.spec.name, outcome.text)
        self._parts.journal.give_back(letter.key for letter in turn.letters)
        self._inbox.put_back(turn.letters)
        await self._parts.presence.enter(TurnState.PARKED, outcome.text)
        with anyio.move_on_after(backoff(self._outages, first=2, most=300)):
            while self._parts.settings.effective == on:
                self._inbox.changed.clear()
                await self._inbox.changed.wait()
