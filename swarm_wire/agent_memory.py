"""What a harness needs to go on elsewhere: `agent-memory.<agent>.<harness>.<part>`.

The stream `AGENT_MEMORY` keeps the last message of each subject, and only that agent reads or
writes them. A memory is a string of bytes that mostly grows at its end. Each full chunk of it has a
subject, and the rest is in the `head`, which is written last and by compare-and-swap. Bytes that
replace others go to the second of two banks. So the head always describes a whole memory.
"""

import hashlib
from typing import Literal

from swarm_wire import jetstream
from swarm_wire.codec import Moment, Payload

__all__ = ["STREAM", "Head", "subject"]

STREAM = "AGENT_MEMORY"
HEAD = "head"
CHUNK_BYTES = 64 * 2**10
MAX_BYTES = 128 * 2**20
"""Of one memory."""
MAX_MESSAGES = 2**20
"""Of the whole swarm. Past that a new chunk is refused, and none is evicted."""


def subject(agent: str, harness: str = "*", part: str = "*") -> str:
    return f"agent-memory.{agent}.{harness}.{part}"


def direct_get_subject(agent: str, harness: str, part: str) -> str:
    return jetstream.direct_get_subject(STREAM, subject(agent, harness, part))


class Unfinished(Payload, frozen=True):
    """Work that the conversation holds, and that the model would take up again."""

    mail: str | None = None
    """The id of the mail for which it has last called a tool, until that is handled."""
    given_up: Literal["interrupted", "dropped"] | None = None
    """What the model has yet to hear of some earlier work."""


class Head(Payload, frozen=True):
    version: int = 0
    """The broker's time in microseconds, or more if that has stepped back. A count would go back
    with a restore."""
    after: int = 0
    """The version that its writer had before."""
    writer: str = ""
    """Names the journal of the hive that wrote it."""
    bank: Literal["a", "b"] = "a"
    chunks: int = 0
    digest: str = ""
    """Of the chunks, by `chained`."""
    tail: bytes = b""
    bookmark: str = ""
    """The harness's own note of its place."""
    reset_at: Moment | None = None
    """The last `reset` that has been carried out."""
    unfinished: Unfinished = Unfinished()

    def part(self, chunk: int) -> str:
        return f"{self.bank}{chunk}"


def chained(digest: str, chunk: bytes) -> str:
    return hashlib.sha256(digest.encode() + chunk).hexdigest()
