"""What an agent may do: KV `agent-control`, one key per agent.

Only the controller writes, and the agent reads as it does `agent-inference`. An absent field has
its default.
"""

from datetime import tzinfo
from enum import StrEnum
from typing import Annotated

import msgspec

from swarm_wire import jetstream
from swarm_wire.codec import Moment, Payload
from swarm_wire.declared import Limit, declared
from swarm_wire.periods import zone_named

__all__ = ["BUCKET", "STREAM", "AgentControl", "Relation", "direct_get_subject", "key_subject"]

BUCKET = "agent-control"
STREAM = jetstream.bucket_stream(BUCKET)

TEMPLATE_KEY = "_swarm"
"""What a new agent's key starts as. No agent can have this name."""

DEFAULT_BUDGET_USD = 25.0
DEFAULT_BODY_BYTES = 32768
MAX_LIMIT = 2**31 - 1
MAX_QUESTION_SECONDS = 24 * 3600
MAX_BUDGET_USD = 1_000_000
LOW_BUDGET_SHARE = 0.8
MAX_REASON_CHARS = 200
MAX_GRANTS = 256
MAX_GRANT_CHARS = 1000

_Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_LIMIT)]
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


class PoolLevel(StrEnum):
    OK = "ok"
    LOW = "low"
    SPENT = "spent"


class Allowance(Payload, frozen=True):
    """An agent's part of a shared budget.

    Before each call of the model, the agent stores its spend and then reads this again. The
    controller lowers this, and then reads the spend. So one of them always sees the other, and
    what is taken back from a silent agent is not spent twice.
    """

    pool: str
    """In words."""
    up_to: float
    """It may begin a call while its `Progress.total_usd` is below this."""
    serial: int
    level: str = PoolLevel.OK
    until: Moment | None = None
    """When a pool that is spent starts again."""


class AgentControl(Payload, frozen=True):
    mail: Annotated[bool, Limit("Whether it may mail and ask others, and answer their asks.")] = (
        True
    )
    max_body_bytes: Annotated[_Count, Limit("The size of a message's body.", swarm_wide=True)] = (
        DEFAULT_BODY_BYTES
    )
    max_hops: Annotated[_Count, Limit("The length of a chain of mail.", swarm_wide=True)] = 32
    max_pending: Annotated[_Count, Limit("How many messages its mailbox holds.")] = 128
    max_inflight_per_pair: Annotated[
        _Count, Limit("How many messages of one kind it holds from any one agent.")
    ] = 8
    question_seconds: Annotated[
        int,
        msgspec.Meta(ge=0, le=MAX_QUESTION_SECONDS),
        Limit("How long a question waits for you; with 0 the answer is no at once."),
    ] = 900
    paused: bool = False
    pause_reason: str | None = None
    resumes: int = 0
    """Counts `resume` commands, so that a parked agent tries again even if it misses the signal."""
    budget_usd: Annotated[float, msgspec.Meta(ge=0, le=MAX_BUDGET_USD)] | None = DEFAULT_BUDGET_USD
    """For each day. Null: no limit."""
    subagent_mail_allow: tuple[str, ...] = (Relation.ANY,)
    subagent_mail_deny: tuple[str, ...] = ()
    answers: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    """By the id of the question. The controller drops those that the agent has taken."""
    dismissals: int = 0
    """Counts `dismiss` commands."""
    mail_lost: int = 0
    """How many of its messages the broker has lost since the last `dismiss`."""
    granted_hosts: tuple[str, ...] = ()
    granted_rules: tuple[str, ...] = ()
    """These two hold what the operator has answered `always` to."""
    drops: int = 0
    """Counts `mail drop` commands, so that it checks the mail that it holds before any turn."""
    reset_at: Moment | None = None
    """When `reset` last asked for a fresh conversation."""
    in_a_project: bool = False
    """Whether it has the log of tasks to follow. `apply` sets it."""
    timezone: str = "UTC"
    """By which days begin. It is the same for the whole swarm."""
    allowances: dict[str, Allowance] = {}  # noqa: RUF012 (msgspec copies it)
    """By the key of each shared budget that covers it."""

    @property
    def zone(self) -> tzinfo:
        return zone_named(self.timezone)


LIMITS = declared(AgentControl, Limit)
CAPS = ("max_pending", "max_inflight_per_pair")
"""The limits that the broker enforces, as part of the mailbox."""

_BOOKKEEPING = (
    "resumes",
    "answers",
    "dismissals",
    "mail_lost",
    "drops",
    "reset_at",
    "in_a_project",
)
LASTING = tuple(name for name in AgentControl.__struct_fields__ if name not in _BOOKKEEPING)
"""The fields that an agent keeps to when the broker has lost them."""
