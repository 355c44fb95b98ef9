"""The turns of the agent itself, or of one subagent: runs each, and acts on how it ended."""

import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime

import anyio

from hive_agent.core.journal import Journal
from hive_agent.core.spec import Spec
from hive_agent.core.wakeup import Wakeup, wait_for_any
from hive_agent.harness.protocol import Ending, Harness, Outcome, Wants
from hive_agent.mail import batching
from hive_agent.mail.inbox import Inbox, Letter
from hive_agent.state import config_alerts
from hive_agent.state.alerts import Alerts
from hive_agent.state.header import HeaderPublisher
from hive_agent.state.holds import Holds
from hive_agent.state.settings import LiveSettings
from hive_agent.state.shown_state import Hold
from hive_agent.turn.diagnosis import Diagnosis
from hive_agent.turn.operator_questions import Questions
from hive_agent.turn.running_turn import RunningTurn
from hive_agent.turn.transitions import (
    TRANSITIONS,
    Attempt,
    Fate,
    Next,
    back_off_until,
    park_until,
    result_of,
)
from swarm_wire.agent_events import EventType
from swarm_wire.agent_inference import Effective
from swarm_wire.agent_state import TurnState
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.link import Link
from swarm_wire.client.mailbox import MailKey

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Park:
    hold: Hold
    mendable: object
    """What the operator may change to end it early."""
    mail: set[MailKey]


@dataclass
class Conversation:
    spec: Spec
    link: Link
    journal: Journal
    settings: LiveSettings
    holds: Holds
    alerts: Alerts
    header: HeaderPublisher
    questions: Questions
    inbox: Inbox
    harness: Harness
    diagnosis: Diagnosis
    begin_turn: Callable[[list[Letter], Effective | None], RunningTurn]
    handle: str | None
    """None unless it is a subagent's."""

    def __post_init__(self) -> None:
        self._name = self.handle or self.spec.name
        self._outages = 0
        self._park: _Park | None = None
        self._not_before: datetime | None = None
        self._running: tuple[RunningTurn, anyio.CancelScope] | None = None

    @property
    def parked(self) -> Hold | None:
        park, now = self._park, self.link.now()
        if park and park.hold.until and now < park.hold.until and park.mendable == self._mendable:
            return park.hold
        return None

    def next_batch(self, wanted: Callable[[Letter], bool] | None = None) -> list[Letter]:
        """Empty unless a turn may start now."""
        if self._not_before and self._not_before <= self.link.now():
            self._not_before = None
        wants = self.harness.wants
        # Also while it is held, so that it lets go of mail that has been dropped.
        waiting, max_pending = self.inbox.waiting(), self.settings.control.max_pending
        if not self.holds.may_start or self.parked or self._not_before or wants is Wants.NOTHING:
            return []
        waiting = list(filter(wanted, waiting))
        return batching.next_turn(waiting, max_pending, notes_too=wants is Wants.NOTES_TOO)

    async def wait(self, *at_latest: datetime | None, also: Sequence[Wakeup] = ()) -> None:
        """Until there may be a batch."""
        until = parked.until if (parked := self.parked) else None
        ends = [end for end in (*at_latest, self._not_before, until) if end]
        seconds = (min(ends) - self.link.now()).total_seconds() if ends else None
        await wait_for_any(
            self.inbox.changed,
            self.holds.changed,
            self.harness.wants_changed,
            *also,
            at_most=seconds,
        )

    async def run(
        self, batch: list[Letter], on: Effective | None = None
    ) -> tuple[RunningTurn, Outcome]:
        """If the outcome `is_handled`, the caller stores the answer and lets the mail go."""
        self._park, mendable = None, self._mendable
        for topic in ("login", "program"):  # The turn will tell.
            self.alerts.set(topic)
        turn = self.begin_turn(batch, on)
        runs_on = {"model": turn.on.model, "effort": turn.on.effort}
        turn.log(EventType.TURN_STARTED, **(runs_on if self.harness.kind.chooses_model else {}))
        try:
            outcome = await self._run_harness(turn)
        except anyio.get_cancelled_exc_class():
            self._end(turn, Outcome(Ending.STOPPED), mendable)
            raise
        self._end(turn, outcome, mendable)
        return turn, outcome

    def interrupt(self) -> None:
        if self._running:
            (turn, scope), self._running = self._running, None
            scope.cancel()
            turn.end()  # Now, or a call could still start a subagent while the harness closes.
            return
        # `mail drop` cannot reach a firing or a subagent's result whose turn was cut short.
        for letter in self.inbox.letters:
            if letter.earlier_turns and not (letter.delivery or letter.taken):
                self.inbox.mark_done([letter])
                self.forget(letter)

    def forget(self, letter: Letter) -> None:
        """For mail that no turn is going to take."""
        if self._park and self._park.mail == {letter.key}:
            self._park, self._outages = None, 0
        if letter.earlier_turns and not self._running:
            self.questions.withdraw(self.handle)

    def set_aside(self) -> None:
        """The way out for mail that itself causes what looks like an outage."""
        if park := self._park:
            self._park, self._outages = None, 0
            for letter in (one for one in self.inbox.letters if one.key in park.mail):
                self.inbox.give_up(letter, f"the operator set it aside: {park.hold.reason}")
            self.questions.withdraw(self.handle)
            self.inbox.changed.notify()

    @property
    def _mendable(self) -> object:
        return self.settings.effective, self.settings.control.resumes

    async def _run_harness(self, turn: RunningTurn) -> Outcome:
        kind, interruption = self.harness.kind, anyio.CancelScope()
        self._running = turn, interruption
        try:
            with interruption, self.holds.until_paused() if kind.pausable else nullcontext():
                await self.header.publish_change()
                outcome = await self.harness.run_turn(turn, turn.on)
                if outcome.ending is Ending.FAILED and kind.calls_a_model:
                    in_outage = self._outages > 0
                    outcome = await self.diagnosis.place_the_blame(
                        turn, outcome, in_outage=in_outage
                    )
                if turn.meter.was_halted and outcome.ending in (Ending.FAILED, Ending.OUTAGE):
                    return Outcome(Ending.HALTED)
                return outcome
        finally:
            self._running = None
            turn.end()
        return Outcome(Ending.INTERRUPTED if interruption.cancel_called else Ending.HALTED)

    def _end(self, turn: RunningTurn, outcome: Outcome, mendable: object) -> None:
        transition = TRANSITIONS[outcome.ending]
        self._log_the_end(turn, outcome)
        if transition.attempt is Attempt.GIVEN_BACK:
            self.journal.give_back(turn.mail)
        else:
            self.questions.withdraw(self.handle)  # Only a turn that was cut short takes them up.

        if transition.mail is Fate.HANDLED:
            self.diagnosis.all_is_well()
            for letter in turn.letters:
                turn.log_mail(EventType.HANDLED, letter, text=None)
        elif transition.mail is Fate.WAITS:
            if transition.attempt is Attempt.COUNTS:
                self.journal.fail(turn.mail, outcome.text)
            self.inbox.put(turn.letters)

        self._outages = self._outages + 1 if transition.next is Next.PARK else 0
        if transition.next is Next.BACK_OFF:
            _log.warning("%s: a turn failed: %s", self._name, outcome.text)
            self._not_before = back_off_until(self.link.now(), turn.letters[0].attempts)
        elif transition.next is Next.PARK:
            _log.warning("%s: parked: %s", self._name, outcome.text)
            self._park = _Park(self._hold_for(outcome), mendable, turn.mail)

    def _hold_for(self, outage: Outcome) -> Hold:
        alert = Alert(outage.alert_code, outage.text, outage.mend)
        if alert.code is AlertCode.MODEL_FAILING and (no_key := config_alerts.no_key(self.spec)):
            alert = Alert(no_key.code, outage.text, no_key.mend)
        until = park_until(self.link.now(), self._outages, outage.resets)
        return Hold(TurnState.PARKED, outage.text, until, alert)

    def _log_the_end(self, turn: RunningTurn, outcome: Outcome) -> None:
        if outcome.verdict:
            turn.log(EventType.REPORTED, code=outcome.verdict, text=outcome.text)
        turn.log(EventType.TURN_ENDED, code=outcome.ending, text=outcome.text, usd=turn.meter.usd)
        turn.meter.record(
            result_of(outcome),
            turn.on if self.harness.kind.chooses_model else None,
            is_retry=turn.is_retry,
            is_a_subagents=self.handle is not None,
        )
        self._report_fallback(turn, outcome.fell_back_to)
        if outcome.forgot_conversation:
            _log.warning("%s: starting a fresh conversation: %s", self._name, outcome.text)
            turn.log(EventType.CONVERSATION_RESET, text=outcome.text)

    def _report_fallback(self, turn: RunningTurn, model: str | None) -> None:
        whose = f"the last turn of {self.handle}" if self.handle else "its last turn"
        text = model and f"{whose} fell back from {turn.on.model} to {model}"
        if text:
            _log.warning("%s: %s", self.spec.name, text)
            turn.log(EventType.MODEL_FALLBACK, text=text)
        mend = "see `logs`; the next turn asks for the set model again"
        turn.alert("fallback", Alert(AlertCode.MODEL_FALLBACK, text, mend) if text else None)
