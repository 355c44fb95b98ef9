"""The turns of the agent itself, or of one subagent. How a turn ends decides its mail's fate:

answered, or interrupted      the caller lets it go
failed, or dies               it is tried again alone, and given up after three attempts, unless
                              `diagnosis` finds that the agent is to blame
in an outage                  it waits while the conversation is parked; no attempt counts
in an overflow                it starts a fresh conversation; no attempt counts
by pause, budget or shutdown  it waits; no attempt counts
"""

import logging
import os
import random
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import anyio

from hive_agent import batching, diagnosis
from hive_agent.brakes import Hold
from hive_agent.harness import Ending, Harness, Outcome, Wants
from hive_agent.inbox import MAX_ATTEMPTS, Inbox, Letter
from hive_agent.parts import Parts
from hive_agent.running_turn import RunningTurn
from hive_agent.spec import Spec
from hive_agent.tools import Toolbox
from swarm_host import credentials
from swarm_host.backoff import backoff
from swarm_wire.agent_events import EventType
from swarm_wire.agent_inference import Effective
from swarm_wire.agent_state import TurnState
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.mailbox import MailKey

_log = logging.getLogger(__name__)

_LONGEST_PARK = timedelta(days=7)
_ON_A_MODEL = ("claude", "api")
"""A command or an MCP client would take a probe for real work."""


def park_until(now: datetime, outages: int, resets_at: datetime | None) -> datetime:
    """A swarm shares one limit, so its agents must not all come back in the same second."""
    wait = backoff(outages, first=2, most=300)
    if resets_at and (left := min(resets_at - now, _LONGEST_PARK).total_seconds()) > wait:
        wait = left + random.uniform(0, min(left / 10, 60))
    return now + timedelta(seconds=wait)


@dataclass(frozen=True)
class _Park:
    hold: Hold
    mendable: object
    """What the operator may change to end it early."""
    mail: set[MailKey]


class Conversation:
    def __init__(
        self,
        parts: Parts,
        inbox: Inbox,
        harness: Harness,
        toolbox: Toolbox,
        handle: str | None = None,
    ) -> None:
        self._parts = parts
        self._inbox = inbox
        self._harness = harness
        self._toolbox = toolbox if harness.has_tools else None
        self._handle = handle
        self._name = handle or parts.spec.name
        self._outages = 0
        self._park: _Park | None = None
        self._running: tuple[RunningTurn, anyio.CancelScope] | None = None
        self._in_doubt: list[MailKey] = []
        """One for each failed attempt since the model last answered."""
        self._forgave_history = False
        if handle is None:
            parts.alerts.set("ignored keys", _ignored_keys(parts.spec))
            if parts.spec.harness in _ON_A_MODEL and credentials.lacks_key(
                parts.spec.config, os.environ
            ):
                no_key = Alert(
                    AlertCode.NO_MODEL_KEY, "it has no model key", credentials.NO_KEY_MEND
                )
                parts.alerts.set("login", no_key)

    @property
    def parked(self) -> Hold | None:
        park, now = self._park, self._parts.link.now()
        if park and park.hold.until and now < park.hold.until and park.mendable == self._mendable:
            return park.hold
        return None

    def next_batch(self) -> list[Letter]:
        """Empty unless a turn may start now."""
        wants = self._harness.wants
        if not self._parts.brakes.released or self.parked or wants is Wants.NOTHING:
            return []
        max_pending = self._parts.settings.control.value.max_pending
        waiting = self._inbox.waiting()
        return batching.next_turn(waiting, max_pending, notes_too=wants is Wants.NOTES_TOO)

    async def wait(self, *at_latest: datetime | None) -> None:
        """Until there may be a batch."""
        ends = [end for end in (*at_latest, self.parked and self.parked.until) if end]
        await self._parts.bell.wait(
            (min(ends) - self._parts.link.now()).total_seconds() if ends else None
        )

    def interrupt(self) -> bool:
        """Returns whether there was a turn to end."""
        if self._running is None:
            return False
        (turn, scope), self._running = self._running, None
        scope.cancel()
        turn.end()  # Now, or a call could still start a subagent while the harness closes.
        return True

    def set_aside(self) -> None:
        """The way out for mail that itself causes what looks like an outage."""
        if park := self._park:
            self._park, self._outages = None, 0
            for letter in (one for one in self._inbox.letters if one.key in park.mail):
                self._inbox.give_up(letter, f"the operator set it aside: {park.hold.reason}")
            self._parts.questions.withdraw(self._handle)
            self._parts.bell.ring()

    async def run(
        self, batch: list[Letter], on: Effective | None = None
    ) -> tuple[RunningTurn, Outcome]:
        """Unless the outcome is `handled`, the mail is back in the inbox."""
        self._park = None
        self._parts.alerts.set("login")  # The turn will tell.
        mendable = self._mendable
        turn = RunningTurn(self._parts, self._inbox, self._toolbox, batch, on, self._handle)
        runs_on = {"model": turn.on.model, "effort": turn.on.effort}
        turn.log(EventType.TURN_STARTED, **(runs_on if self._parts.spec.chooses_model else {}))
        outcome = _name_a_missing_key(await self._run_harness(turn), self._parts.spec)
        if outcome.verdict:
            turn.log(EventType.REPORTED, code=outcome.verdict, text=outcome.text)
        turn.log(EventType.TURN_ENDED, code=outcome.ending, text=outcome.text, usd=turn.meter.usd)
        self._report_fallback(turn, outcome.fell_back_to)
        self._outages = self._outages + 1 if outcome.ending is Ending.OUTAGE else 0
        if outcome.forgot_conversation:
            _log.warning("%s: starting a fresh conversation: %s", self._name, outcome.text)
            turn.log(EventType.CONVERSATION_RESET, text=outcome.text)
        if outcome.handled:
            self._in_doubt, self._forgave_history = [], False
            self._parts.questions.withdraw(self._handle)
            turn.log_mail(EventType.HANDLED, turn.letters, text=None)
            return turn, outcome
        keys = [letter.key for letter in turn.letters]
        if outcome.ending is Ending.FAILED:
            _log.warning("%s: a turn failed: %s", self._name, outcome.text)
            self._parts.journal.fail(keys, outcome.text)
            self._parts.questions.withdraw(self._handle)
        else:
            self._parts.journal.give_back(keys)
        if outcome.ending is Ending.OUTAGE:
            _log.warning("%s: parked: %s", self._name, outcome.text)
            until = park_until(self._parts.link.now(), self._outages, outcome.resets_at)
            alert = Alert(outcome.alert_code, outcome.text, outcome.mend)
            hold = Hold(TurnState.PARKED, outcome.text, until, alert)
            self._park = _Park(hold, mendable, set(keys))
        self._inbox.put(turn.letters)
        return turn, outcome

    @property
    def _mendable(self) -> object:
        return self._parts.settings.effective, self._parts.settings.control.value.resumes

    async def _run_harness(self, turn: RunningTurn) -> Outcome:
        interruption = anyio.CancelScope()
        self._running = turn, interruption
        # A pause cannot stop an MCP client, and giving its mail back would have it work twice.
        pausable = nullcontext() if self._parts.spec.over_mcp else self._parts.brakes.until_paused()
        try:
            with interruption, pausable:
                await self._parts.presence.publish_change()
                outcome = await self._harness.run_turn(turn, turn.on)
                if outcome.ending is Ending.FAILED and self._parts.spec.harness in _ON_A_MODEL:
                    return await self._place_the_blame(turn, outcome)
                return outcome
        except anyio.get_cancelled_exc_class():
            self._parts.journal.give_back(letter.key for letter in turn.letters)
            turn.log(EventType.TURN_ENDED, code="stopped", usd=turn.meter.usd)
            raise
        finally:
            self._running = None
            turn.end()
        return Outcome(Ending.INTERRUPTED if interruption.cancel_called else Ending.HALTED)

    async def _place_the_blame(self, turn: RunningTurn, failed: Outcome) -> Outcome:
        """A first failure is only tried again, which costs less than finding its cause."""
        parts = self._parts
        attempts = max(parts.journal.past(key).attempts for key in turn.mail)
        if attempts < MAX_ATTEMPTS - 1 and not self._outages:
            self._in_doubt += turn.mail
            return failed
        if self._handle:
            outcome = await diagnosis.diagnose_subagent(failed, parts, turn.on, turn.meter)
        else:
            outcome = await diagnosis.diagnose(failed, parts, self._harness, turn.on, turn.meter)
        if outcome.ending is Ending.OUTAGE:
            self._give_back(self._in_doubt)
        elif outcome.forgot_conversation and not self._forgave_history:
            # Only once, since it may be this very mail that spoils each history.
            self._forgave_history = True
            self._give_back([*self._in_doubt, *turn.mail])
        self._in_doubt = []
        return outcome

    def _give_back(self, attempts: list[MailKey]) -> None:
        self._parts.journal.give_back(attempts)
        self._inbox.put([one for one in self._inbox.letters if not one.taken and one.attempts])

    def _report_fallback(self, turn: RunningTurn, model: str | None) -> None:
        whose = f"the last turn of {self._handle}" if self._handle else "its last turn"
        text = model and f"{whose} fell back from {turn.on.model} to {model}"
        if text:
            _log.warning("%s: %s", self._parts.spec.name, text)
            turn.log(EventType.MODEL_FALLBACK, text=text)
        mend = "see `logs`; the next turn asks for the set model again"
        turn.alert("fallback", Alert(AlertCode.MODEL_FALLBACK, text, mend) if text else None)


def _ignored_keys(spec: Spec) -> Alert | None:
    if not (keys := spec.config.ignored_keys(spec.harness)):
        return None
    text = f"the {spec.harness} harness ignores {', '.join(keys)}"
    return Alert(AlertCode.SETTING_IGNORED, text, "take that out of its table in swarm.toml")


def _name_a_missing_key(outcome: Outcome, spec: Spec) -> Outcome:
    """Only after an outage, since Claude Code may know a way to log in that we do not."""
    if outcome.ending is not Ending.OUTAGE or outcome.alert_code is not AlertCode.MODEL_FAILING:
        return outcome
    if not credentials.lacks_key(spec.config, os.environ):
        return outcome
    return replace(outcome, alert_code=AlertCode.NO_MODEL_KEY, mend=credentials.NO_KEY_MEND)
