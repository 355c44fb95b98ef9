"""Shared budgets: KV `swarm-pools`, one key for each pool.

Only the controller reads and writes, by compare-and-swap. An agent sees just its own `Allowance`,
in its control key.
"""

import hashlib
from collections.abc import Iterable

import msgspec

from swarm_wire import jetstream
from swarm_wire.agent_control import Allowance, PoolLevel
from swarm_wire.codec import Moment, Payload
from swarm_wire.money import dollars
from swarm_wire.names import listed
from swarm_wire.periods import Period

BUCKET = "swarm-pools"
STREAM = jetstream.bucket_stream(BUCKET)
MAX_POOLS = 256


def key_of(selection: Iterable[str], per: Period) -> str:
    return hashlib.sha256(" ".join([per, *sorted(selection)]).encode()).hexdigest()[:12]


class Account(msgspec.Struct, array_like=True, gc=False):
    """One agent's. Each amount is a value of that agent's `Progress.total_usd`."""

    spent: float
    """As far as the pool has counted."""
    up_to: float
    serial: int = 0
    undelivered: float | None = None
    """While its key may hold an earlier allowance, the highest `up_to` of those."""
    has_left: bool = False
    waits: bool = False
    active_at: int = 0
    """When it last spent, or got what it had asked for, in Unix time."""
    call_usd: float = 0


class Pool(Payload, frozen=True):
    selection: tuple[str, ...]
    """Names and tags."""
    per: Period
    usd: float | None
    """None once it is lifted. It is deleted when no agent has an allowance of it."""
    used_usd: float = 0
    """In the period that is running."""
    timezone: str = "UTC"
    ends: Moment | None = None
    told: tuple[str, PoolLevel, Moment | None] = ("", PoolLevel.OK, None)
    """The `pool`, `level` and `until` of each allowance."""
    serial: int = 0
    accounts: dict[str, Account] = msgspec.field(default_factory=dict)

    @property
    def name(self) -> str:
        return listed(self.selection, 5).replace(", ", ",")

    @property
    def in_words(self) -> str:
        return f"the shared budget of {self.name} ({dollars(self.usd or 0)} {self.per.in_words})"

    def allowance_of(self, agent: str) -> Allowance | None:
        account, (words, level, until) = self.accounts[agent], self.told
        if account.has_left:
            return None
        return Allowance(words, account.up_to, account.serial, level, until)
