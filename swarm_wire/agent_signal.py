"""A nudge from the controller: `agent-signal.<agent>`, not stored.

A signal carries no settings, so a lost `read` costs only the time until the next heartbeat.
"""

from swarm_wire.codec import Payload

__all__ = ["INTERRUPT", "READ", "RESTORED", "SET_ASIDE", "Signal", "subject"]

READ = "read"
"""Read your keys again."""
INTERRUPT = "interrupt"
"""End your turn, count its mail as handled, and stop your subagents."""
SET_ASIDE = "set_aside"
"""Make dead letters of the mail whose turn has parked you."""
RESTORED = "restored"
"""Read your keys and your progress again."""


def subject(agent: str) -> str:
    return f"agent-signal.{agent}"


class Signal(Payload, frozen=True):
    signal: str
    """Readers accept values that they don't know."""
    bucket: str | None = None
    revision: int | None = None
