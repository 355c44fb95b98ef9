"""A nudge from the controller: `agent-signal.<agent>`, not stored.

A signal carries no settings, so a lost `read` costs only the time until the next heartbeat.
"""

from typing import Annotated

import msgspec

from swarm_wire.codec import Payload

__all__ = ["ATTACH", "INTERRUPT", "READ", "RESTORED", "SET_ASIDE", "Signal", "subject"]

READ = "read"
"""Read your keys again."""
INTERRUPT = "interrupt"
"""End your turn, count its mail as handled, and stop your subagents."""
SET_ASIDE = "set_aside"
"""Make dead letters of the mail whose turn has parked you."""
RESTORED = "restored"
"""Read your keys, your progress and your memory again."""
ATTACH = "attach"
"""Hand your conversation to the person at that `terminal`."""


def subject(agent: str) -> str:
    return f"agent-signal.{agent}"


class Signal(Payload, frozen=True):
    signal: str
    """Readers accept values that they don't know."""
    bucket: str | None = None
    revision: int | None = None
    terminal: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{1,64}\Z")] | None = None
