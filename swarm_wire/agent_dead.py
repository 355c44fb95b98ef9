"""Dead letters: `agent-dead.<agent>`, in the stream `AGENT_DEAD`.

The recipient stores one before it lets the mail go. None is ever evicted: when an agent has too
many, the next is refused and its mail stays in the mailbox.
"""

from swarm_wire.codec import Payload

__all__ = ["STREAM", "DeadLetter", "subject"]

STREAM = "AGENT_DEAD"
MAX_PER_AGENT = 1000


def subject(agent: str) -> str:
    return f"agent-dead.{agent}"


class DeadLetter(Payload, frozen=True):
    subject: str
    """The subject that the mail had, which names its sender and kind."""
    payload: bytes
    """The mail byte for byte, in base64, since it may not be valid."""
    reason: str
