"""The turns of one assignment, in a fresh conversation, until its subagents have ended too."""

import secrets
import time
from dataclasses import dataclass, replace
from datetime import timedelta

from hive_agent.harness.protocol import Ending, Outcome
from hive_agent.mail import batching
from hive_agent.mail.inbox import Letter
from hive_agent.state.shown_state import Hold
from hive_agent.subagents.running import Subagents
from hive_agent.tasks.assignment import Assignment
from hive_agent.turn.conversation import Conversation
from hive_agent.turn.loop import Finish
from hive_agent.turn.transitions import is_handled
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import Mail, Mode, Origin
from swarm_wire.agent_state import TurnState
from swarm_wire.alerts import AlertCode
from swarm_wire.client.mailbox import MailKey

_HELD_SECONDS = 20
"""A shorter pause or outage does not cost the conversation."""


@dataclass
class Turns:
    assignment: Assignment
    conversation: Conversation
    subagents: Subagents
    finish: Finish

    def __post_init__(self) -> None:
        self.is_finishing = False
        """Mail that has steered a turn is getting its answer, which must not be cut short."""
        self._has_cut_subagents_short = False
        self._letters: list[Letter] = []
        self._taken: set[MailKey] = set()

    @property
    def has_a_model(self) -> bool:
        return self.conversation.harness.kind.has_tools

    async def run(self, sender: str, body: str, notice: str, observation: str = "") -> Outcome:
        """`HALTED` means that it cannot go on just now, and says why."""
        conversation = self.conversation
        if not self._letters and (memory := conversation.harness.memory):
            await memory.adopt(b"", "")
        mail = Mail(secrets.token_hex(12), body, Mode.QUEUE, 0, Origin.OWNER)
        told = notice if self.has_a_model else None
        letter = Letter(sender, mail, conversation.link.now(), notice=told, observation=observation)
        self._letters.append(letter)
        conversation.inbox.put([letter])
        return await self._until_answered()

    async def close(self) -> None:
        """Whatever other mail its turns had taken goes back, to the agent's own conversation."""
        conversation, inbox = self.conversation, self.conversation.inbox
        self._dismiss_subagents()
        await self.subagents.until_none_runs()
        await conversation.harness.close()
        for letter in self._letters:
            inbox.remove(letter)
        inbox.put([letter for letter in inbox.letters if letter.taken])
        conversation.questions.withdraw(None)

    def warn(self, text: str) -> None:
        self.subagents.events.add(
            EventType.WARNING, code="task", text=text, task=self.assignment.id
        )

    def halt_subagents(self) -> None:
        """Once the budget is spent. The agent's last answer then does not stand for the work."""
        self._has_cut_subagents_short |= self.subagents.are_at_work
        self._dismiss_subagents()

    def _dismiss_subagents(self) -> None:
        self.subagents.dismiss_after(self.assignment.record.subagents_before, "its task's end")

    async def _until_answered(self) -> Outcome:
        conversation, answer = self.conversation, Outcome(Ending.HALTED)
        failures, held_since = 0, None
        while self._has_more_to_do() and not self.assignment.was_interrupted:
            if why := self.assignment.why_it_must_halt:
                return Outcome(Ending.HALTED, why)
            if batch := await self._next_batch():
                spent = self.assignment.record.usd
                outcome = await self._take_turn(batch)
                failures += outcome.ending is Ending.FAILED
                # A model's second failure has been diagnosed, and is known to be no outage.
                if failures > self.has_a_model:
                    return outcome
                if is_handled(outcome):
                    answer, failures = outcome, 0
                if outcome.ending is not Ending.OUTAGE or self.assignment.record.usd > spent:
                    held_since = None
                continue
            if hold := conversation.holds.hold or conversation.parked:
                held_since = held_since or time.monotonic()
                if time.monotonic() - held_since >= _HELD_SECONDS:
                    return _halted_by(hold)
            if conversation.holds.stopping:
                return Outcome(Ending.HALTED, "its agent was stopped")
            soon = conversation.link.now() + timedelta(seconds=1)
            await conversation.wait(soon, also=[self.subagents.one_ended])
        if self.assignment.was_interrupted:
            return Outcome(Ending.INTERRUPTED)
        return Outcome(Ending.HALTED) if self._has_cut_subagents_short else answer

    async def _next_batch(self) -> list[Letter]:
        if self.conversation.next_batch(self._belongs):
            await self.conversation.settings.read()
        return self.conversation.next_batch(self._belongs)

    async def _take_turn(self, batch: list[Letter]) -> Outcome:
        conversation = self.conversation
        turn, outcome = await conversation.run(batch)
        self._taken |= turn.mail
        conversation.header.enter(conversation.parked or TurnState.IDLE)
        if is_handled(outcome) and any(letter.delivery for letter in turn.letters):
            self.is_finishing = True
            await self.finish(turn, outcome)
            self.is_finishing = False
        elif is_handled(outcome):
            conversation.inbox.mark_done(turn.letters)
        return outcome

    def _has_more_to_do(self) -> bool:
        ours = list(filter(self._belongs, self.conversation.inbox.letters))
        return bool(batching.next_turn(ours, 0)) or self.subagents.are_at_work

    def _belongs(self, letter: Letter) -> bool:
        """Other mail can only steer a turn that is running."""
        if from_below := self.subagents.tree.subagents.get(letter.sender):
            return from_below.number > self.assignment.record.subagents_before
        return letter in self._letters or letter.key in self._taken


def _halted_by(hold: Hold) -> Outcome:
    halted = Outcome(Ending.HALTED, f"its agent is {hold.state}: {hold.reason}")
    return replace(halted, alert_code=AlertCode(hold.alert.code)) if hold.alert else halted
