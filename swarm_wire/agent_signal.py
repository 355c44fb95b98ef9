"""A nudge from the controller: `agent-signal.<agent>`, not stored.

A signal carries no settings, so a lost one costs only the time until the next heartbeat.
"""

from swarm_wire.codec import Payload

__all__ = ["READ", "Signal", "subject"]

READ = "read"


def subject(agent: str) -> str:
    return f"agent-signal.{agent}"


class Signal(Payload, frozen=True):
    signal: str
    """`read`: read your keys again. Readers accept values that they don't know."""
    bucket: str | None = None
    revision: int | None = None
