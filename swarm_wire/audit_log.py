"""Who changed what: `audit.log`, in the stream `AUDIT`.

Only the controller's key reaches it, and even that cannot delete a record or purge the stream. A
record is stored before its change is made.
"""

from typing import Any

from swarm_wire.codec import Moment, Payload

__all__ = ["STREAM", "AuditRecord", "subject"]

STREAM = "AUDIT"
KEPT_DAYS = 400
MAX_BYTES = 256 * 2**20


def subject(name: str = "log") -> str:
    return f"audit.{name}"


class AuditRecord(Payload, frozen=True):
    at: Moment
    by: str
    """`USER@HOST`, `token NAME` or `rollout ID`."""
    action: str
    """The command that does it, such as `set-model` or `task cancel`."""
    agents: tuple[str, ...]
    before: dict[str, Any] | None
    after: dict[str, Any] | None
    """These two hold the fields that it has changed. Null: the thing was not there, or is gone."""
    about: str | None
    """What was changed, if that is not just the agents: a task, a token, a question."""
    id: str
