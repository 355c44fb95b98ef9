"""The agent's own turn loop: take mail, run a turn on it, store the answer, and let the mail go."""

from datetime import datetime, timedelta

import anyio

from hive_agent.conversation import Conversation
from hive_agent.harness import Ending, Harness, Outcome
from hive_agent.inbox import Inbox, Letter
from hive_agent.outbox import Outbox
from hive_agent.parts import Parts
from hive_agent.rest import Rest
from hive_agent.running_turn import RunningTurn
from hive_agent.schedules import Firings
from swarm_host.backoff import backoff
from swarm_wire import agent_answer
from swarm_wire.agent_answer import Answer
from swarm_wire.names import OPERATOR


class Turns:
    def __init__(
        self,
        parts: Parts,
        inbox: Inbox,
        outbox: Outbox,
        conversation: Conversation,
        harness: Harness,
    ) -> None:
        self._parts = parts
        self._inbox = inbox
        self._outbox = outbox
        self._conversation = conversation
        self._firings = Firings(parts, inbox)
        self._rest = Rest(parts, inbox)
        self._harness = harness
        self._warm_until: datetime | None = None

    async def run_forever(self) -> None:
        parts, conversation = self._parts, self._conversation
        while True:
            if not self._next_batch():
                parts.presence.enter(conversation.parked or self._rest.state)
                await self._wait()
                continue
            await parts.settings.read()
            if batch := self._next_batch():
                with parts.brakes.working():
                    await self._run(batch)

    async def _wait(self) -> None:
        if self._warm_until and self._parts.link.now() >= self._warm_until:
            self._warm_until = None
            await self._harness.close()
        else:
            await self._conversation.wait(self._firings.next, self._rest.ends, self._warm_until)

    def _keep_warm(self) -> None:
        spec = self._parts.spec
        if spec.harness == "claude":  # No other keeps a process between turns.
            warm = timedelta(seconds=spec.config.keep_warm_seconds)
            self._warm_until = self._parts.link.now() + warm

    def _next_batch(self) -> list[Letter]:
        self._outbox.send_on_if_resumed()
        self._firings.update()
        self._rest.update()
        return self._conversation.next_batch()

    async def _run(self, batch: list[Letter]) -> None:
        if any(letter.sender == OPERATOR and letter.delivery for letter in batch):
            self._outbox.stopped_chains.drop()  # The operator has taken over.
        turn, outcome = await self._conversation.run(batch)
        self._keep_warm()
        if outcome.handled:
            await self._finish(turn, outcome)
            return
        self._parts.presence.enter(self._conversation.parked or self._rest.state)
        if outcome.ending is Ending.FAILED:
            await anyio.sleep(backoff(turn.letters[0].attempts, first=0.25, most=1))

    async def _finish(self, turn: RunningTurn, outcome: Outcome) -> None:
        parts, text = self._parts, outcome.text[: agent_answer.MAX_TEXT_CHARS]
        answer = Answer(
            turn.id,
            [letter.mail.id for letter in turn.letters],
            text,
            truncated=len(text) < len(outcome.text),
            interrupted=outcome.ending is Ending.INTERRUPTED,
            success=outcome.success,
        )
        replies = self._outbox.replies(turn.id, turn.chain, turn.letters, text)
        # In one step, so that no crash leaves mail handled and its answer forgotten.
        with parts.journal.transaction():
            self._inbox.mark_done(turn.letters)
            parts.journal.keep_answer(answer, replies)
            self._rest.begin(outcome, turn.chain.origin)
        parts.presence.enter(self._rest.state)
        await parts.presence.publish_change()
        await self._outbox.flush()
        for letter in turn.letters:
            if letter.delivery:
                await parts.mailbox.ack(letter.delivery)
