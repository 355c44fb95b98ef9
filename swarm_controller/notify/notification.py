"""What a receiver gets."""

import secrets
from datetime import UTC, datetime

import msgspec

from swarm_wire.codec import Moment


class Notification(msgspec.Struct, frozen=True):
    id: str
    """The same on every attempt, so that a receiver can drop a repeat."""
    kind: str
    agents: tuple[str, ...]
    text: str
    mend: str
    at: Moment


def new_notification(kind: str, agents: tuple[str, ...], text: str, mend: str) -> Notification:
    at = datetime.now(UTC).replace(microsecond=0)
    return Notification(f"msg_{secrets.token_hex(12)}", kind, agents, text, mend, at)


class NotDelivered(Exception):
    """Its text says why, and holds no secret."""

    def __init__(self, why: str, retry_after_seconds: float = 0) -> None:
        super().__init__(why)
        self.retry_after_seconds = retry_after_seconds
