"""A task's states, and every move between them. A move that is not in the table is refused.

    waiting -> ready -> working -> checking -> review -> landing -> landed
                 ^---------'----------'----------'---------'    sent back, which is a round

The round that reaches `MAX_ROUNDS` is `GIVE_UP` in place of `SEND_BACK`.
"""

from enum import Enum, StrEnum, auto

__all__ = ["TaskState"]

MAX_ROUNDS = 3


class TaskState(StrEnum):
    """Each docstring is its entry in the manual."""

    WAITING = "waiting"
    """For the tasks in its `after`, or for the parts that a lead has split it into."""
    READY = "ready"
    """For a free worker."""
    WORKING = "working"
    """One worker holds it, in a fresh conversation and a clone of its own."""
    CHECKING = "checking"
    """The runtime has committed what the turn left, and runs `check`."""
    REVIEW = "review"
    """A reviewer who has not worked on it reads the diff. With `approve`, you do after that."""
    LANDING = "landing"
    """It is merged with the tip of `branch`, and `check` runs on that very tree."""
    LANDED = "landed"
    """It is one commit on `branch`. A task that was only split has landed once its parts have."""
    BLOCKED = "blocked"
    """It needs you: its worker said so, changed nothing, or met the task's budget."""
    FAILED = "failed"
    """Three rounds did not land it. Its work is kept."""
    CANCELLED = "cancelled"
    """You ended it. Its work is kept."""


class Move(Enum):
    UNBLOCK = auto()
    CLAIM = auto()
    """Of a task that is held, it takes that from a holder who has gone silent."""
    SAVE = auto()
    RELEASE = auto()
    COMMIT = auto()
    SPLIT = auto()
    COMPLETE = auto()
    PASS = auto()
    ENDORSE = auto()
    """A reviewer approves, and a person has yet to."""
    APPROVE = auto()
    PREPARE = auto()
    LAND = auto()
    SEND_BACK = auto()
    GIVE_UP = auto()
    BLOCK = auto()
    RETRY = auto()
    CANCEL = auto()


S = TaskState
HELD = (S.WORKING, S.CHECKING)
UNDER_WAY = (*HELD, S.REVIEW, S.LANDING)
OPEN = (S.WAITING, S.READY, *UNDER_WAY)

_ROWS: list[tuple[Move, tuple[TaskState, ...], TaskState]] = [
    (Move.UNBLOCK,   (S.WAITING,),                                  S.READY),
    (Move.CLAIM,     (S.READY, *HELD),                              S.WORKING),
    (Move.CLAIM,     (S.REVIEW,),                                   S.REVIEW),
    (Move.SAVE,      (S.WORKING,),                                  S.WORKING),
    (Move.SAVE,      (S.CANCELLED,),                                S.CANCELLED),
    (Move.RELEASE,   (S.CANCELLED,),                                S.CANCELLED),
    (Move.RELEASE,   HELD,                                          S.READY),
    (Move.RELEASE,   (S.REVIEW,),                                   S.REVIEW),
    (Move.COMMIT,    (S.WORKING,),                                  S.CHECKING),
    (Move.SPLIT,     (S.WORKING,),                                  S.WAITING),
    (Move.COMPLETE,  (S.WAITING,),                                  S.LANDED),
    (Move.PASS,      (S.CHECKING,),                                 S.REVIEW),
    (Move.ENDORSE,   (S.REVIEW,),                                   S.REVIEW),
    (Move.APPROVE,   (S.REVIEW,),                                   S.LANDING),
    (Move.PREPARE,   (S.LANDING,),                                  S.LANDING),
    # Git has the last word. A push that was under way as the task moved on has still happened.
    (Move.LAND,      (*OPEN, S.BLOCKED, S.FAILED, S.CANCELLED),     S.LANDED),
    (Move.SEND_BACK, UNDER_WAY,                                     S.READY),
    (Move.GIVE_UP,   UNDER_WAY,                                     S.FAILED),
    (Move.BLOCK,     UNDER_WAY,                                     S.BLOCKED),
    (Move.RETRY,     (S.WAITING, S.BLOCKED, S.FAILED, S.CANCELLED), S.WAITING),
    (Move.CANCEL,    (*OPEN, S.BLOCKED, S.FAILED),                  S.CANCELLED),
]  # fmt: skip

TRANSITIONS = {(before, move): after for move, states, after in _ROWS for before in states}
