"""A person's terminal, joined to an agent's harness: `agent-terminal.<agent>.<id>`, not stored.

The controller listens there, and names the id in the signal `attach`. The agent then makes every
request: one at a time with what the program has written, and beside those, one at a time to wait
for keys. So a slow terminal slows the program, and each end notices when the other has gone.
"""

from enum import StrEnum
from typing import Annotated

import msgspec

from swarm_wire.codec import Payload

__all__ = ["FromAgent", "Keys", "Report", "subject"]

POLL_SECONDS = 1.0
"""How long the controller may hold a request for keys."""
PATIENCE_SECONDS = 15
"""How long either end waits for the other."""
MAX_BYTES = 64 * 2**10
"""Of the output or the keys in one message."""

_Cells = Annotated[int, msgspec.Meta(ge=1, le=2**16 - 1)]


def subject(agent: str, terminal: str = "*") -> str:
    return f"agent-terminal.{agent}.{terminal}"


class Report(StrEnum):
    WAITING = "waiting"
    """For the running turn to end."""
    WANTS_KEYS = "wants_keys"
    OUTPUT = "output"
    ENDED = "ended"


class FromAgent(Payload, frozen=True):
    report: Report
    output: bytes = b""
    problem: str | None = None
    """Why it has ended, unless the person left."""
    received: int = 0
    """How many bytes of keys it has had. A reply can be lost, so the rest are sent again."""


class Keys(Payload, frozen=True):
    """The reply to every request."""

    columns: _Cells
    rows: _Cells
    term: Annotated[str, msgspec.Meta(pattern=r"\A[\w.+-]{1,64}\Z")]
    typed: bytes = b""
    leaving: bool = False
