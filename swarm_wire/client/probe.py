"""Whether a node of a cluster can serve. One that is cut off keeps its clients, and may go on
calling itself a leader for 20 s."""

import time
from contextlib import suppress

import anyio

from swarm_wire.client.connection import LOST, Connection
from swarm_wire.client.dialer import TIMEOUT_SECONDS
from swarm_wire.client.single_instance import SingleInstance
from swarm_wire.codec import Payload, decode
from swarm_wire.errors import Undecodable

_PROBE_SECONDS = 5
_UNSERVED_SECONDS = 8
"""More than an election takes."""
_NOT_MADE_YET = 404
_HEARD_WITHIN_NS = 4 * 10**9


class Replica(Payload, frozen=True):
    name: str = ""
    current: bool = False
    active: int = 0
    """Nanoseconds since the leader heard from it; 0 if it never has."""


class Placement(Payload, frozen=True):
    leader: str | None = None
    replicas: list[Replica] | None = None
    """All but the leader."""

    @property
    def has_quorum(self) -> bool:
        others = self.replicas or []
        heard = sum(0 < one.active < _HEARD_WITHIN_NS for one in others)
        return bool(self.leader) and 2 * (heard + 1) > len(others) + 1


class _Failure(Payload, frozen=True):
    code: int = 0


class _Info(Payload, frozen=True):
    cluster: Placement = Placement()
    error: _Failure = _Failure()


async def is_served(client: Connection, subject: str, seconds: float) -> bool:
    """`subject` asks for a stream's or a consumer's info."""
    with suppress(*LOST, Undecodable):
        info = decode((await client.ask(subject, b"", seconds)).data, _Info)
        return info.cluster.has_quorum or info.error.code == _NOT_MADE_YET
    return False


async def why_to_leave(
    client: Connection, subject: str, single_instance: SingleInstance | None, *, can_move: bool
) -> str | None:
    """Probes until there is a reason. Returns None if the connection is lost first."""
    unserved_since = None
    while True:
        with anyio.move_on_after(1 if unserved_since else _PROBE_SECONDS):
            await client.lost.wait()
            return None
        asked, served = time.monotonic(), await is_served(client, subject, TIMEOUT_SECONDS)
        unserved_since = None if served else unserved_since or asked
        if unserved_since and time.monotonic() - unserved_since > _UNSERVED_SECONDS:
            if can_move:
                return "its node is not being served, so it tries another"
            if single_instance:
                single_instance.start_over()
        if single_instance and await single_instance.must_yield(client):
            return "another instance has been running for longer"
