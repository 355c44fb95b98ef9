"""What follows from how a turn ended. The agent's loop and its subagents' both keep to this table.

The journal counts an attempt as a turn takes its mail, since a crash leaves no time to. An ending
that the mail is not to blame for gives that attempt back. So only a failure or a crash brings mail
nearer to `inbox.MAX_ATTEMPTS`, where it becomes a dead letter.
"""

import random
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from hive_agent.harness.protocol import Ending, Outcome
from swarm_host.backoff import backoff
from swarm_wire.agent_turns import TurnResult
from swarm_wire.alerts import AlertCode

_LONGEST_PARK = timedelta(days=7)


class Fate(Enum):
    """Of the turn's mail."""

    HANDLED = auto()
    WAITS = auto()
    """It goes back to the inbox."""
    LEFT = auto()
    """This conversation is over. The mail stays where it is stored."""


class Attempt(Enum):
    COUNTS = auto()
    GIVEN_BACK = auto()


class Next(Enum):
    """For the conversation."""

    GO_ON = auto()
    BACK_OFF = auto()
    """For a second at most, and the header does not show it."""
    PARK = auto()
    """Until the outage may be over, or the operator changes something."""


@dataclass(frozen=True)
class Transition:
    mail: Fate
    attempt: Attempt
    next: Next


TRANSITIONS = {
    Ending.ANSWERED:     Transition(Fate.HANDLED, Attempt.COUNTS,     Next.GO_ON),
    Ending.TURN_LIMIT:   Transition(Fate.HANDLED, Attempt.COUNTS,     Next.GO_ON),
    Ending.UNKNOWN_STOP: Transition(Fate.HANDLED, Attempt.COUNTS,     Next.GO_ON),
    Ending.INTERRUPTED:  Transition(Fate.HANDLED, Attempt.COUNTS,     Next.GO_ON),
    Ending.FAILED:       Transition(Fate.WAITS,   Attempt.COUNTS,     Next.BACK_OFF),
    Ending.OUTAGE:       Transition(Fate.WAITS,   Attempt.GIVEN_BACK, Next.PARK),
    Ending.OVERFLOW:     Transition(Fate.WAITS,   Attempt.GIVEN_BACK, Next.GO_ON),
    Ending.HALTED:       Transition(Fate.WAITS,   Attempt.GIVEN_BACK, Next.GO_ON),
    Ending.STOPPED:      Transition(Fate.LEFT,    Attempt.GIVEN_BACK, Next.GO_ON),
}  # fmt: skip


def is_handled(outcome: Outcome) -> bool:
    return TRANSITIONS[outcome.ending].mail is Fate.HANDLED


def result_of(outcome: Outcome) -> TurnResult:
    """What the ending says of the model."""
    if outcome.ending is Ending.OUTAGE and outcome.alert_code is AlertCode.MODEL_FAILING:
        return TurnResult.NO_SUCH_MODEL if outcome.no_such_model else TurnResult.PARKED
    if outcome.ending is Ending.FAILED:
        return TurnResult.FAILED
    is_done = is_handled(outcome) and outcome.ending is not Ending.INTERRUPTED
    return TurnResult.DONE if is_done else TurnResult.CUT_SHORT


def back_off_until(now: datetime, attempts: int) -> datetime:
    return now + timedelta(seconds=backoff(attempts, first=0.25, most=1))


def park_until(now: datetime, outages: int, resets: datetime | timedelta | None) -> datetime:
    """A swarm shares one limit, so its agents must not all come back in the same second."""
    wait = backoff(outages, first=2, most=300)
    named = resets - now if isinstance(resets, datetime) else resets
    if named and (left := min(named, _LONGEST_PARK).total_seconds()) > wait:
        wait = left + random.uniform(0, min(left / 10, 60))
    return now + timedelta(seconds=wait)
