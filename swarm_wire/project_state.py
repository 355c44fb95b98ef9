"""What the lander keeps for a project: `project.<project>.<part>`, in the stream `PROJECTS`.

Only the controller writes, and the project's members read. The stream keeps the last message of
each subject. The parts are `tip`, `lease`, `alerts`, and `pack.<name>.<chunk>` for the history.
"""

from swarm_wire import jetstream
from swarm_wire.alerts import Alert
from swarm_wire.codec import Payload
from swarm_wire.task_log import Commit, Token

__all__ = ["STREAM", "Tip", "subject"]

STREAM = "PROJECTS"
TIP, LEASE, ALERTS = "tip", "lease", "alerts"
LEASE_SECONDS = 15
MAX_PACK_BYTES = 4 * 2**30


def subject(project: str, part: str = ">") -> str:
    return f"project.{project}.{part}"


def pack_subject(project: str, name: str, chunk: int | str = "*") -> str:
    return subject(project, f"pack.{name}.{chunk}")


def direct_get_subject(project: str, part: str = ">") -> str:
    return jetstream.direct_get_subject(STREAM, subject(project, part))


class Pack(Payload, frozen=True):
    """Of git objects. With those before it, it has all of the history of `head`."""

    name: Token
    chunks: int
    head: Commit


class Tip(Payload, frozen=True):
    """What a task starts from."""

    commit: Commit
    packs: tuple[Pack, ...]
    base: str
    """The name of that branch."""
    seen: int = 0
    """How far the lander had read `task_log` when it last looked at the repository."""


class Lease(Payload, frozen=True):
    """It holds for `LEASE_SECONDS` from when it was stored. With no holder it was given up."""

    holder: str = ""


class ProjectAlerts(Payload, frozen=True):
    """What the board says needs a person, so that `status` need not read the log."""

    by_agent: dict[str, list[Alert]] = {}  # noqa: RUF012 (msgspec copies it)
