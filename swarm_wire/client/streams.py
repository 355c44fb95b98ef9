"""The two things that any key does with a stream: store a message, and get the last one."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from swarm_wire.client.link import NO_QUORUM, Link
from swarm_wire.codec import Payload, decode
from swarm_wire.errors import BrokerAway, SwarmError
from swarm_wire.jetstream import FIRST_STORED, LINEAGE, SUPERSEDED

_LOST_THE_RACE = (10071, 10164)
_OUT_OF_SERVICE = (10008, 10009, 10118, 10119)
_CAP_MET = 10077
_NO_PLACE = 10005
_CANNOT_MAKE_FILES = (
    "error creating store",
    "is not writable",
    "too many open files",
    "consumer closed",
)
_PLAIN_WORDS = {
    10002: "the broker's storage is full; raise max_storage_mb, and run `apply`",
    10158: f"the broker has yet to store the first try; {NO_QUORUM}",
    10023: "the broker's storage is full; make room on its disk, and restart it",
}


class JetStreamError(SwarmError):
    """JetStream said no."""

    def __init__(self, code: int, description: str) -> None:
        said = f"the broker refused: {description} ({code})"
        if any(words in description for words in _CANNOT_MAKE_FILES):  # Only its log says why.
            said += "; give it more disk, or raise its limit on open files to 6 for each agent"
        super().__init__(_PLAIN_WORDS.get(code, said))
        self.code = code
        self.description = description

    @property
    def lost_the_race(self) -> bool:
        return self.code in _LOST_THE_RACE

    @property
    def cap_met(self) -> bool:
        """On a stream's messages, or on those of one subject."""
        return self.code == _CAP_MET


class _Failure(Payload, frozen=True):
    err_code: int = 0
    description: str = ""


class Response(Payload, frozen=True):
    """What every answer of JetStream's may hold."""

    error: _Failure | None = None

    def check(self) -> None:
        if self.error and self.error.err_code in _OUT_OF_SERVICE:
            raise BrokerAway("the broker cannot serve", NO_QUORUM)
        if self.error and self.error.err_code == _NO_PLACE:
            why = self.error.description
            raise BrokerAway(f"a new stream needs a running node for each replica ({why})")
        if self.error:
            raise JetStreamError(self.error.err_code, self.error.description)


class Ack(Response, frozen=True):
    seq: int = 0
    duplicate: bool = False


@dataclass(frozen=True)
class Lineage:
    """Tells a key that was made anew, in place of a lost one, from a later value of the old."""

    key_id: str
    """Chosen by the first write, and kept by each later one."""
    decided: frozenset[str] = frozenset()
    """The fields that the operator has set or unset since the first."""

    @property
    def headers(self) -> dict[str, str]:
        return {LINEAGE: ",".join([self.key_id, *sorted(self.decided)])}


@dataclass(frozen=True)
class Stored:
    subject: str
    seq: int
    at: datetime
    data: bytes
    deleted: bool = False
    """It marks a deleted key."""
    first_at: datetime | None = None
    """If `restore` wrote it, when it was first stored."""
    superseded: bool = False
    """`restore` wrote it as history, and is about to write the value that holds."""
    lineage: Lineage | None = None
    """None for a value that stands alone, such as a restored one."""

    @classmethod
    def of(cls, subject: str, seq: int, at: datetime, data: bytes, headers: dict[str, str]) -> Self:
        first_at = None
        with suppress(KeyError, ValueError, OverflowError):
            first_at = datetime.fromisoformat(headers[FIRST_STORED]).astimezone(UTC)
        key_id, *decided = headers.get(LINEAGE, "").split(",")
        lineage = Lineage(key_id, frozenset(decided)) if key_id else None
        deleted, superseded = "KV-Operation" in headers, SUPERSEDED in headers
        return cls(subject, seq, at, data, deleted, first_at, superseded, lineage)

    @property
    def when(self) -> datetime:
        """For people."""
        return self.first_at or self.at


def if_last_is(seq: int) -> dict[str, str]:
    """The headers that make `store` a compare-and-swap on its subject."""
    return {"Nats-Expected-Last-Subject-Sequence": str(seq)}


async def store(link: Link, subject: str, payload: bytes, headers: dict[str, str]) -> Ack:
    """Returns once the broker has the message."""
    ack = decode((await link.request(subject, payload, headers=headers or None)).data, Ack)
    ack.check()
    if ack.seq == 0:  # A 2.10 cluster calls a message that it once refused a duplicate.
        raise BrokerAway("the broker stored nothing")
    return ack


async def direct_get(link: Link, subject: str, request: bytes = b"") -> Stored | None:
    """Raises `NoResponders` if the stream is not there."""
    reply = await link.request(subject, request)
    headers = reply.headers or {}
    if "Nats-Sequence" not in headers:
        if headers.get("Status") == "404":
            return None
        raise BrokerAway(f"the broker answered {headers.get('Description', 'nothing')!r}")
    at = datetime.fromisoformat(headers["Nats-Time-Stamp"])
    return Stored.of(
        headers["Nats-Subject"], int(headers["Nats-Sequence"]), at, reply.data, headers
    )
