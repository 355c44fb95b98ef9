"""The turn loop: take mail, run the harness on it, and only then let the mail go.

the turn ends     its mail                                  the attempt
answered          is journaled, answered, then acked
failed, or dies   is tried again alone; buried after three  counts
in an outage      waits, while the agent is parked          does not count
by a shutdown     stays in the broker                       does not count
"""

import logging
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import anyio

from hive_agent import batching, prompts
from hive_agent.harness import Ending, Harness, Outcome
from hive_agent.inbox import Inbox, Letter
from hive_agent.outbox import HOP_NOTICE, Outbox
from hive_agent.parts import Parts
from hive_agent.tools import Toolbox, ToolResult
from swarm_host.backoff import backoff
from swarm_wire import agent_answer, envelope
from swarm_wire.agent_answer import Answer
from swarm_wire.agent_events import EventType
from swarm_wire.agent_inference import Effective
from swarm_wire.agent_state import TurnState
from swarm_wire.client.sender import Chain
from swarm_wire.names import OPERATOR

_log = logging.getLogger(__name__)


class RunningTurn:
    """One turn, as the harness's `Turn`."""

    def __init__(
        self, parts: Parts, inbox: Inbox, toolbox: Toolbox | None, batch: list[Letter]
    ) -> None:
        self._parts = parts
        self._inbox = inbox
        self._toolbox = toolbox
        self.id = secrets.token_hex(6)
        self.chain = Chain(origin=batch[0].mail.origin, turn=self.id)
        causes = batching.causes(batch)
        # The same when the turn runs again, so that a repeated tool call keeps its message id.
        self._key = "/".join(causes[0].key)
        earlier = dict.fromkeys(turn for letter in causes for turn in letter.earlier_turns)
        self.letters: list[Letter] = []
        self._on_trial = batching.on_trial(batch[0])
        sent = [one for turn in earlier for one in parts.journal.sent_in(turn)]
        notice = f"{prompts.retry_notice(sent)}\n\n" if earlier else ""
        self.prompt = notice + self._take(batch)

    def steer(self) -> str | None:
        joining = batching.steering(self._inbox.waiting(), self.chain.origin)
        return self._take(joining) if joining and not self._on_trial else None

    async def call_tool(self, name: str, arguments: Mapping[str, Any], call_id: str) -> ToolResult:
        assert self._toolbox is not None
        return await self._toolbox.call(name, arguments, f"{self._key}/{call_id}", self.chain)

    def saw_tool_call(self, name: str, arguments: Mapping[str, Any]) -> None:
        self._parts.events.add(EventType.TOOL_CALL, turn=self.id, tool=name, text=repr(arguments))

    async def set_compacting(self, compacting: bool) -> None:
        await self._parts.presence.enter(TurnState.COMPACTING if compacting else TurnState.THINKING)

    def log_mail(self, event: EventType, letters: Sequence[Letter], **fields: Any) -> None:
        name = self._parts.spec.name
        for letter in letters:
            self._parts.events.add_mail(
                event, letter.sender, name, letter.mail, turn=self.id, **fields
            )

    def _take(self, letters: list[Letter]) -> str:
        self._parts.journal.take(self.id, [letter.key for letter in letters])
        for letter in letters:
            letter.taken = True
        self.letters += letters
        self.chain.hop = batching.hop(self.letters)
        self.log_mail(EventType.TAKEN, letters)
        hint = self._toolbox is not None
        return "\n\n".join(envelope.render(x.sender, x.mail, reply_hint=hint) for x in letters)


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
