"""An agent's tree of subagents: `agent-subagents.<agent>`; `AGENT_SUBAGENTS` keeps the last.

Only that agent writes, on each change. It is for people to read: the tree itself is in the journal.
"""

from swarm_wire.codec import Payload

__all__ = ["STREAM", "Subagent", "Tree", "subject"]

STREAM = "AGENT_SUBAGENTS"
MAX_BYTES = 512 * 2**10


def subject(agent: str) -> str:
    return f"agent-subagents.{agent}"


class Subagent(Payload, frozen=True):
    handle: str
    parent: str
    model: str
    task: str
    """How it begins."""
    end: str | None = None
    """How its last spell of work ended: `finished`, `failed` or `stopped`."""


class Tree(Payload, frozen=True):
    subagents: list[Subagent]
    """Oldest first."""
