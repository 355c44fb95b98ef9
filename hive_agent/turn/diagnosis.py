"""Whose fault a failed turn is. No error's wording can tell, so the model is asked a trivial thing.

it answers                               the mail is to blame
it answers only in a fresh conversation  the history is, and is dropped
it answers in neither                    the agent is: that is an outage

An endpoint may answer that and still reject all real work. So if the next message fails just as
the one that was blamed did, it is an outage too.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from hive_agent.core.journal import Journal
from hive_agent.harness.protocol import Ending, Harness, Outcome, StartsAfresh
from hive_agent.mail.inbox import MAX_ATTEMPTS, Inbox
from hive_agent.turn.running_turn import RunningTurn
from hive_agent.turn.transitions import is_handled
from swarm_wire import envelope
from swarm_wire.client.mailbox import MailKey

PROBE = envelope.swarm_notice("This only checks that you can be reached. Call no tool. Say OK.")

_MEND = "mend that cause, or choose another model with `set-model`; it tries again by itself"
_MEND_ALIKE = f"{_MEND}. If the mail itself is the cause, run `dead-letters set-aside`"
_MEND_HISTORY = "give it a fresh conversation with `reset`"
_NUMBER_OR_ID = re.compile(r"\S*\d\S*")


@dataclass(frozen=True)
class _Failure:
    error: str
    bodies: frozenset[str]

    @classmethod
    def of(cls, turn: RunningTurn, failed: Outcome) -> "_Failure":
        bodies = frozenset(letter.mail.body for letter in turn.letters)
        return cls(_NUMBER_OR_ID.sub("#", failed.text), bodies)

    def recurs_in(self, other: "_Failure") -> bool:
        return self.error == other.error and self.bodies.isdisjoint(other.bodies)


@dataclass
class Diagnosis:
    """For one conversation."""

    journal: Journal
    inbox: Inbox
    harness: Harness
    blank_harness: Callable[[], Harness]
    """Makes one with the agent's role and tools, and no history."""

    def __post_init__(self) -> None:
        self._unexplained: list[MailKey] = []
        """One for each failed attempt since the model last answered."""
        self._dropped_a_history = False
        self._blamed_on_mail: _Failure | None = None

    def all_is_well(self) -> None:
        self._unexplained, self._dropped_a_history, self._blamed_on_mail = [], False, None

    async def place_the_blame(
        self, turn: RunningTurn, failed: Outcome, *, in_outage: bool
    ) -> Outcome:
        """Returns the true outcome, and gives back attempts that were not the mail's fault."""
        failure = _Failure.of(turn, failed)
        if self._blamed_on_mail and self._blamed_on_mail.recurs_in(failure):
            text = f"different messages fail alike: {failed.text}"
            return Outcome(Ending.OUTAGE, text, mend=_MEND_ALIKE)
        attempts = max(self.journal.past(key).attempts for key in turn.mail)
        if attempts < MAX_ATTEMPTS - 1 and not in_outage:  # Trying again costs less than a probe.
            self._unexplained += turn.mail
            return failed
        if turn.handle:  # Its task would be lost with its history, so its parent is told instead.
            outcome = _verdict(failed, await self._probe_afresh(turn))
        else:
            outcome = await self._diagnose(turn, failed)
        if outcome.ending is Ending.OUTAGE:
            self._give_back(self._unexplained)
        elif outcome.forgot_conversation and not self._dropped_a_history:
            # Only once, since it may be this very mail that spoils each history.
            self._dropped_a_history = True
            self._give_back([*self._unexplained, *turn.mail])
        elif outcome is failed and not failed.about_the_mail:
            self._blamed_on_mail = failure
        self._unexplained = []
        return outcome

    async def _diagnose(self, turn: RunningTurn, failed: Outcome) -> Outcome:
        if not _rejected(probe := await _probe(self.harness, turn)):
            return _verdict(failed, probe)
        if not is_handled(fresh := await self._probe_afresh(turn)):
            return _verdict(failed, fresh)
        # The endpoint may have been mended between the two, and a history cannot be had back.
        if not _rejected(probe := await _probe(self.harness, turn)):
            return Outcome(Ending.OUTAGE, failed.text) if is_handled(probe) else probe
        if not isinstance(self.harness, StartsAfresh):
            return Outcome(Ending.OUTAGE, probe.text, mend=_MEND_HISTORY)
        await self.harness.start_afresh()
        return replace(failed, forgot_conversation=True)

    async def _probe_afresh(self, turn: RunningTurn) -> Outcome:
        harness = self.blank_harness()
        try:
            return await _probe(harness, turn)
        finally:
            await harness.close()

    def _give_back(self, attempts: list[MailKey]) -> None:
        self.journal.give_back(attempts)
        self.inbox.put([one for one in self.inbox.letters if not one.taken and one.attempts])


async def _probe(harness: Harness, turn: RunningTurn) -> Outcome:
    return await harness.run_aside(PROBE, turn.on, turn.meter)


def _rejected(probe: Outcome) -> bool:
    return probe.ending in (Ending.FAILED, Ending.OVERFLOW)


def _verdict(failed: Outcome, probe: Outcome) -> Outcome:
    if is_handled(probe):
        return failed
    return Outcome(Ending.OUTAGE, probe.text, mend=_MEND) if _rejected(probe) else probe
