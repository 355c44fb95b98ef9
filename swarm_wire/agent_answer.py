"""An agent's completed answers: `agent-answer.<agent>`; the stream `ANSWER_<agent>` keeps a few.

Only that agent writes, before it lets go of the mail that the answer handled. Each agent has its
own stream because a direct get may name a wildcard: in a shared stream, asking for the literal
subject `agent-answer.*` would pass any deny list and return a stranger's answer.
"""

from swarm_wire import jetstream
from swarm_wire.codec import Payload

__all__ = ["Answer", "direct_get_subject", "stream", "subject"]

KEPT = 1000
MAX_TEXT_CHARS = 262_144


def stream(agent: str) -> str:
    """For grants, "*" is any agent's stream: a wildcard must be a whole token."""
    return "*" if agent == "*" else f"ANSWER_{agent}"


def subject(agent: str) -> str:
    return f"agent-answer.{agent}"


def direct_get_subject(agent: str) -> str:
    return jetstream.direct_get_subject(stream(agent), subject(agent))


class Answer(Payload, frozen=True):
    turn: str
    mail: list[str]
    """The ids of the mail that the turn handled."""
    text: str
    truncated: bool = False
    interrupted: bool = False
    """The operator ended the turn, so there is no text."""
    success: bool | None = None
    """If the turn ended in a report, what it says of the work."""
