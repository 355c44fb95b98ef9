"""What each turn cost and how it went: `agent-turns.<agent>`, in batches, in `AGENT_TURNS`.

Each agent writes its own, from its journal, so a record may come late or twice. It holds no text.
Rollouts and `spend --by` read it; budgets go by `agent_progress`.
"""

from datetime import datetime, timedelta
from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from swarm_wire.codec import Moment, Payload

__all__ = ["STREAM", "TurnRecord", "TurnRecords", "TurnResult", "subject"]

STREAM = "AGENT_TURNS"
MAX_BYTES = 128 * 2**20
MAX_BATCH = 100
MAX_BATCH_BYTES = 128 * 2**10
MAX_BATCHES = 50_000
"""Of one agent."""

_Word = Annotated[str, Meta(max_length=256)]
_Amount = Annotated[float, Meta(ge=0, le=10**8)]
_Tokens = Annotated[int, Meta(ge=0, le=10**15)]


def subject(agent: str) -> str:
    return f"agent-turns.{agent}"


class TurnResult(StrEnum):
    DONE = "done"
    FAILED = "failed"
    PARKED = "parked"
    """By the model: an outage, a rate limit or a refusal of the key."""
    NO_SUCH_MODEL = "no_such_model"
    """That parks it too."""
    CUT_SHORT = "cut_short"
    """By something that is no fault of the model's, such as a pause or a budget."""
    ASIDE = "aside"
    """No turn, though it has cost something: the answer to an ask, or a person's `attach`."""


PARKS = (TurnResult.PARKED, TurnResult.NO_SUCH_MODEL)


class TurnRecord(Payload, frozen=True, gc=False):
    id: _Word
    ended_at: Moment
    seconds: _Amount
    result: _Word
    """A `TurnResult`, or a value from a newer agent."""
    model: _Word | None = None
    effort: _Word | None = None
    """These two are as they were set. A harness that chooses its own model has neither."""
    usd: _Amount = 0
    is_priced: bool = True
    """False if a call had no price."""
    prompt_tokens: _Tokens = 0
    cached_tokens: _Tokens = 0
    """Of `prompt_tokens`, those that were read from the cache."""
    task: _Word | None = None
    is_review: bool = False
    is_retry: bool = False
    """An earlier turn has failed on the same mail."""
    is_a_subagents: bool = False

    @property
    def began_at(self) -> datetime:
        return self.ended_at - timedelta(seconds=self.seconds)


class TurnRecords(Payload, frozen=True):
    turns: list[TurnRecord]
