"""Whether the new model is to blame when it parks an agent, or an outage. It does no I/O."""

from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, auto

from swarm_controller.rollouts.evidence import Evidence
from swarm_wire.agent_turns import PARKS, TurnRecord, TurnResult

_GRACE = timedelta(seconds=5)
"""For an outage to reach the others."""
_LONGEST_GRACE = timedelta(seconds=30)
"""While one of them is in a turn, which may be about to tell."""
_PARK_LASTS = timedelta(minutes=10)
"""An older one counts only if it has held its agent ever since."""


class Blame(Enum):
    """The gravest first."""

    MODEL = auto()
    NOT_YET_KNOWN = auto()
    OUTAGE = auto()


@dataclass(frozen=True)
class Park:
    blame: Blame
    words: str


@dataclass(frozen=True)
class Others:
    """What the headers of the agents on the old settings say now."""

    are_in_a_turn: bool = False
    held_up: frozenset[str] = frozenset()
    """Those that are parked, or in a turn that has yet to tell."""


def gravest(evidence: Evidence, others: Others) -> Park | None:
    """None if no agent on the new model was parked, but by an outage that is over for it."""
    parks = []
    for agent, turns in evidence.new.turns.items():
        for turn in (one for one in turns if one.result in PARKS):
            park = _judged(agent, turn, evidence, others)
            if park.blame is not Blame.OUTAGE or turn is turns[-1]:
                parks.append(park)
    return min(parks, key=lambda one: one.blame.value, default=None)


def _judged(agent: str, park: TurnRecord, evidence: Evidence, others: Others) -> Park:
    if park.result == TurnResult.NO_SUCH_MODEL:
        return Park(Blame.MODEL, f"{agent} was parked, since there is no such model")
    hit, fine = 0, 0
    for other, turns in evidence.old.turns.items():
        last_before = evidence.earlier.get(other, ())[-1:]
        if _was_hit_too([*last_before, *turns], park, is_held_up=other in others.held_up):
            hit += 1
        elif any(_has_gone_well_beside(one, park) for one in turns):
            fine += 1
    if hit and hit >= fine:
        return Park(Blame.OUTAGE, "an outage has hit both groups, which blames nobody")
    grace = _LONGEST_GRACE if others.are_in_a_turn and not fine else _GRACE
    if evidence.now - park.ended_at < grace:
        return Park(Blame.NOT_YET_KNOWN, f"{agent} was parked; it waits to see if others are")
    rest = "the others worked on" if fine else "no other agent was"
    return Park(Blame.MODEL, f"the model parked {agent}, and {rest}")


def _was_hit_too(turns: list[TurnRecord], park: TurnRecord, *, is_held_up: bool) -> bool:
    """It was parked as that turn began, or soon after."""
    telling = [one for one in turns if one.result in (TurnResult.DONE, *PARKS)]
    end = park.ended_at + _LONGEST_GRACE
    since = [one for one in telling if park.began_at <= one.ended_at <= end]
    before = [one for one in telling if one.ended_at < park.began_at][-1:]
    has_lasted = not since and (is_held_up or any(one.ended_at > end for one in telling))
    if not has_lasted:
        before = [one for one in before if one.ended_at >= park.began_at - _PARK_LASTS]
    return any(one.result in PARKS for one in (*before, *since))


def _has_gone_well_beside(turn: TurnRecord, park: TurnRecord) -> bool:
    is_beside = park.began_at <= turn.began_at <= park.ended_at + _GRACE
    return is_beside and turn.result == TurnResult.DONE
