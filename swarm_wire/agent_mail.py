"""Mail: `agent-mail.<to>.<from>.<kind>`; work-queue stream `MAIL_<to>`, consumer `inbox`.

The sender writes, and is whoever the subject says: nothing in a payload names one. Each kind has
its own subject, and so its own window in the broker's per-subject cap. The operator adds the id to
the subject, and so meets only the cap on the whole inbox.
"""

import hashlib
import hmac
import string
from enum import StrEnum
from typing import Annotated, TypeAlias

import msgspec

from swarm_wire.codec import Payload, decode
from swarm_wire.errors import Undecodable
from swarm_wire.names import OPERATOR

__all__ = [
    "CONSUMER",
    "Ask",
    "AskAnswer",
    "AskOutcome",
    "Kind",
    "Mail",
    "Mode",
    "Origin",
    "Receipt",
    "RecipientState",
    "operator_subject",
    "stream",
    "subject",
]

CONSUMER = "inbox"

MAX_MESSAGE_BYTES = 2**20
"""What a mailbox stores at most, whatever `max_body_bytes` is."""
MIN_BATCH = 16
"""An atomic batch costs the broker several syncs, so fewer messages go one by one."""
BATCHES_FROM = (2, 15)
"""Servers from 2.12 on take them, but sync each of their messages."""
MAX_UNACKED = 1000
"""How much of its mail an agent holds in memory at once."""
ACK_WAIT_SECONDS = 5
"""How long after a crash the broker hands out the dead process's mail again."""
DUPLICATE_WINDOW_SECONDS = 600
MAX_QUESTION_CHARS = 4000
MAX_ASK_ANSWER_CHARS = 65_536
ASK_DEADLINE_SECONDS = 120

_OLD_ACK_TOKENS = 9

MessageId = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_-]{1,64}\Z")]


class Kind(StrEnum):
    MAIL = "mail"
    NOTE = "note"
    ASK = "ask"
    ANSWER = "answer"


class Mode(StrEnum):
    STEER = "steer"
    QUEUE = "queue"
    NOTE = "note"

    @property
    def kind(self) -> Kind:
        return Kind.NOTE if self is Mode.NOTE else Kind.MAIL


class Origin(StrEnum):
    OWNER = "owner"
    GUEST = "guest"


class Mail(Payload, frozen=True, gc=False):
    """The payload of the kinds `mail` and `note`."""

    id: MessageId
    body: str
    mode: Mode
    hop: Annotated[int, msgspec.Meta(ge=0, le=2**53)]
    origin: Origin
    alone: bool = False
    """Whether it wants a turn, and so an answer, of its own."""
    as_file: bool = False
    """Whether the body is too long for a prompt, and is better read from a file."""
    replayed: bool = False


class Ask(Payload, frozen=True):
    id: MessageId
    question: Annotated[str, msgspec.Meta(max_length=MAX_QUESTION_CHARS)]
    deadline_seconds: Annotated[float, msgspec.Meta(gt=0, le=ASK_DEADLINE_SECONDS)]
    """Counted from when the broker stored the ask."""


class AskOutcome(StrEnum):
    COMPLETE = "complete"
    INCOMPLETE = "incomplete"
    REFUSED = "refused"


class AskAnswer(Payload, frozen=True):
    id: MessageId
    ask: MessageId
    outcome: AskOutcome
    text: Annotated[str, msgspec.Meta(max_length=MAX_ASK_ANSWER_CHARS)]
    reason: str | None = None


Content: TypeAlias = Mail | Ask | AskAnswer


class RecipientState(StrEnum):
    RUNNING = "running"
    WAKING_FINISHED = "waking_finished"
    QUEUED = "queued"


class Receipt(Payload, frozen=True):
    """Says that the mail is stored, not that it was read."""

    message_id: str
    mode: Mode
    recipient_state: RecipientState
    duplicate: bool = False


def stream(agent: str) -> str:
    return f"MAIL_{agent}"


def subject(to: str, sender: str, kind: str) -> str:
    return f"agent-mail.{to}.{sender}.{kind}"


def operator_subject(to: str, kind: str, message_id: str) -> str:
    return f"{subject(to, OPERATOR, kind)}.{message_id}"


def subject_for(to: str, sender: str, content: Content) -> str:
    if isinstance(content, Mail):
        kind = content.mode.kind
    else:
        kind = Kind.ASK if isinstance(content, Ask) else Kind.ANSWER
    if sender == OPERATOR:
        return operator_subject(to, kind, content.id)
    return subject(to, sender, kind)


def sender_and_kind(mail_subject: str) -> tuple[str, str]:
    tokens = f"{mail_subject}...".split(".", 4)
    return tokens[2], tokens[3]


def next_subject(agent: str) -> str:
    return f"$JS.API.CONSUMER.MSG.NEXT.{stream(agent)}.{CONSUMER}"


def info_subject(agent: str) -> str:
    """What an agent calls `consumer_info_subject`. Under that name the broker would answer twice,
    once to say that the agent's own account has no JetStream."""
    return f"mailbox-info.{agent}"


def consumer_info_subject(agent: str) -> str:
    return f"$JS.API.CONSUMER.INFO.{stream(agent)}.{CONSUMER}"


def ack_subjects(agent: str, account: str) -> list[str]:
    """In both forms. With `js_ack_fc_v2` a server puts its domain, which is `_` for none, and a
    hash of the stream's `account` first."""
    # Any wider pattern, as with wildcards for those two, overlaps others' acks and leaks mail.
    prefixes = ("$JS.ACK", f"$JS.ACK._.{_name_hash(account)}")
    return [f"{prefix}.{stream(agent)}.{CONSUMER}.>" for prefix in prefixes]


def ack_numbers(ack_subject: str) -> tuple[int, int, int]:
    """A delivery's sequence in the stream, its number, and its time stamp in nanoseconds."""
    tokens = ack_subject.split(".")
    at = 5 if len(tokens) == _OLD_ACK_TOKENS else 7  # The new form may grow at its end.
    return int(tokens[at]), int(tokens[at + 1]), int(tokens[at + 2])


def _name_hash(name: str) -> str:
    """As nats-server makes it."""
    digits = string.digits + string.ascii_uppercase + string.ascii_lowercase
    return "".join(digits[byte % 62] for byte in hashlib.sha256(name.encode()).digest()[:8])


def message_id(secret: str, *key: str) -> str:
    """All senders share a mailbox's ids: one who could guess ours could swallow our mail."""
    return hmac.digest(secret.encode(), ascii(key).encode(), "sha256")[:12].hex()


def decode_content(kind: str, payload: bytes) -> Content:
    if kind == Kind.ASK:
        return decode(payload, Ask)
    if kind == Kind.ANSWER:
        return decode(payload, AskAnswer)
    mail = decode(payload, Mail)
    if mail.mode.kind != kind:
        raise Undecodable(f"mode {mail.mode} does not belong on a subject of kind {kind!r}")
    if not mail.body.strip():
        raise Undecodable("the body is blank")
    return mail
