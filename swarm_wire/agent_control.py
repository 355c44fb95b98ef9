"""What an agent may do: KV `agent-control`, one key per agent.

Only the controller writes, and the agent reads as it does `agent-inference`. An absent field has
its default.
"""

from enum import StrEnum
from typing import Annotated

import msgspec

from swarm_wire import jetstream
from swarm_wire.codec import Payload

__all__ = ["BUCKET", "STREAM", "AgentControl", "Relation", "direct_get_subject", "key_subject"]

BUCKET = "agent-control"
STREAM = jetstream.bucket_stream(BUCKET)

TEMPLATE_KEY = "_swarm"
"""What a new agent's key starts as. No agent can have this name."""

LIMITS = (
    *("mail", "max_body_bytes", "max_hops", "max_pending", "max_inflight_per_pair"),
    "question_seconds",
)
"""The fields that `set-limits` changes."""
LASTING = (
    *LIMITS,
    *("paused", "pause_reason", "budget_usd", "subagent_mail_allow", "subagent_mail_deny"),
)
"""The fields that an agent keeps to when the broker has lost them."""
DEFAULT_BUDGET_USD = 25.0
MAX_LIMIT = 2**31 - 1
MAX_QUESTION_SECONDS = 24 * 3600
MAX_BUDGET_USD = 1_000_000
MAX_REASON_CHARS = 200

Limit = Annotated[int, msgspec.Meta(ge=0, le=MAX_LIMIT)]
"""0 turns it off."""


def key_subject(agent: str) -> str:
    return jetstream.key_subject(BUCKET, agent)


def direct_get_subject(agent: str) -> str:
    return jetstream.direct_get_subject(STREAM, key_subject(agent))


class Relation(StrEnum):
    """What the recipient is to the sender, within one agent's tree of subagents."""

    PARENT = "parent"
    CHILD = "child"
    SIBLING = "sibling"
    ANY = "*"


class AgentControl(Payload, frozen=True):
    mail: bool = True
    max_body_bytes: Limit = 32768
    max_hops: Limit = 32
    max_pending: Limit = 128
    max_inflight_per_pair: Limit = 8
    question_seconds: Annotated[int, msgspec.Meta(ge=0, le=MAX_QUESTION_SECONDS)] = 900
    """How long a question waits for a person. With 0, nobody is asked and the answer is no."""
    paused: bool = False
    pause_reason: str | None = None
    resumes: int = 0
    """Counts `resume` commands, so that a parked agent tries again even if it misses the signal."""
    budget_usd: Annotated[float, msgspec.Meta(ge=0, le=MAX_BUDGET_USD)] | None = DEFAULT_BUDGET_USD
    """For each day, by UTC. Null: no limit."""
    subagent_mail_allow: tuple[str, ...] = (Relation.ANY,)
    subagent_mail_deny: tuple[str, ...] = ()
    answers: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    """By the id of the question. The controller drops those that the agent has taken."""
    dismissals: int = 0
    """Counts `dismiss` commands."""
    mail_lost: int = 0
    """How many of its messages the broker has lost since the last `dismiss`."""
