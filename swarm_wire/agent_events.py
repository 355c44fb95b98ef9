"""History: `agent-events.<agent>`, in batches, in the stream `AGENT_EVENTS`.

Each agent writes its own; the controller writes the operator's as `agent-events.operator`. Events
are a short record: texts are cut, the oldest are evicted, and a crash loses the last few.
`agent_transcript` has them whole.
"""

from datetime import datetime
from enum import StrEnum

import msgspec

from swarm_wire.codec import Payload

__all__ = ["STREAM", "Batch", "Event", "EventType", "subject"]

STREAM = "AGENT_EVENTS"
MAX_AGE_SECONDS = 14 * 24 * 3600
MAX_BYTES = 256 * 2**20
MAX_TEXT_CHARS = 2000
MAX_RESULT_CHARS = 500
"""Results are many and long, and would soon push all else out of the history."""


def subject(agent: str) -> str:
    return f"agent-events.{agent}"


class EventType(StrEnum):
    ACCEPTED = "accepted"
    REFUSED = "refused"
    TAKEN = "taken"
    HANDLED = "handled"
    DEAD = "dead"
    DROPPED = "dropped"
    TURN_STARTED = "turn_started"
    SAID = "said"
    TOOL_CALL = "tool_call"
    TOOL_RESULT = "tool_result"
    MODEL_FALLBACK = "model_fallback"
    WARNING = "warning"
    REPORTED = "reported"
    TURN_ENDED = "turn_ended"
    CONVERSATION_RESET = "conversation_reset"
    SUBAGENT_STARTED = "subagent_started"
    SUBAGENT_ENDED = "subagent_ended"
    QUESTION_ASKED = "question_asked"
    QUESTION_CLOSED = "question_closed"
    EVENTS_LOST = "events_lost"


class Event(Payload, frozen=True, gc=False):
    at: datetime
    event: str
    """An `EventType`, or a value from a newer agent."""
    turn: str | None = None
    message_id: str | None = None
    sender: str | None = msgspec.field(default=None, name="from")
    to: str | None = None
    mode: str | None = None
    """A `Mode`, or `ask` or `answer`."""
    hop: int | None = None
    code: str | None = None
    """Why mail was refused or dropped, or how a turn ended."""
    model: str | None = None
    effort: str | None = None
    tool: str | None = None
    text: str | None = None
    subagent: str | None = None
    usd: float | None = None
    """What a turn, or an answer to an ask, has cost."""
    reason: str | None = None
    """Why the model says that it called a tool."""
    call: str | None = None
    """The same in a tool's call and in its result."""
    guest: bool = False
    """Whether the mail is an outsider's."""
    attempt: int | None = None
    """From 2 on, if earlier turns have taken this mail."""
    replayed: bool = False
    """Whether the mail was a dead letter."""
    notice: str | None = None
    """In a transcript, what the runtime said with the mail. An event's `text` begins with it."""
    cut: int | None = None
    """In a transcript, how many characters the text had past the bound."""
    task: str | None = None
    """The id of the task that the turn is for."""


class Batch(Payload, frozen=True):
    events: list[Event]
