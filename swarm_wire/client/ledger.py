"""What a sender remembers of the mail it has sent, so that a key is used for one message only."""

import hashlib
from dataclasses import dataclass
from typing import Protocol, Self

from swarm_wire.agent_mail import Mail
from swarm_wire.client.recent import Recent
from swarm_wire.errors import MailCode, MailRefused

REMEMBERED = 10_000

_EXCERPT_CHARS = 200


def digest_of(to: str, mail: Mail) -> str:
    whole = f"{to}\n{mail.mode}\n{mail.body}".encode(errors="surrogatepass")
    return hashlib.blake2b(whole, digest_size=16).hexdigest()


@dataclass(frozen=True)
class Sent:
    digest: str
    to: str
    excerpt: str
    turn: str | None
    accepted: bool
    """False while it is unknown whether the broker stored it."""

    @classmethod
    def of(cls, to: str, mail: Mail, turn: str | None, *, accepted: bool) -> Self:
        return cls(digest_of(to, mail), to[:80], mail.body[:_EXCERPT_CHARS], turn, accepted)


class Ledger(Protocol):
    def recall(self, message_id: str) -> Sent | None: ...

    def record(self, message_id: str, sent: Sent) -> None: ...

    def forget(self, message_id: str) -> None: ...


def earlier_try(ledger: Ledger, to: str, mail: Mail) -> Sent | None:
    """Raises `MailRefused` if the id was used for other mail."""
    earlier = ledger.recall(mail.id)
    if earlier and earlier.digest != digest_of(to, mail):
        advice = "This key was already used for another message. Send it as a new one."
        raise MailRefused(MailCode.IDEMPOTENCY_CONFLICT, advice)
    return earlier


class MemoryLedger:
    """Remembers the last 10,000 messages for as long as the process lives."""

    def __init__(self) -> None:
        self._sent: Recent[str, Sent] = Recent(REMEMBERED)

    def recall(self, message_id: str) -> Sent | None:
        return self._sent.get(message_id)

    def record(self, message_id: str, sent: Sent) -> None:
        self._sent[message_id] = sent

    def forget(self, message_id: str) -> None:
        self._sent.pop(message_id, None)
