"""Work that has not landed: `task-work.<agent>.<project>.<bundle>.<chunk>`, in `TASK_WORK`.

Each is a git bundle in chunks, which an entry of `task_log` names. Only that agent writes it, and
the members of the project read it. A chunk cannot be written twice.
"""

from swarm_wire import jetstream

__all__ = ["STREAM", "subject"]

STREAM = "TASK_WORK"
CHUNK_BYTES = 512 * 2**10
MAX_CHUNKS = 2**17
"""Of the whole swarm. Past that a new one is refused, and none is evicted."""


def subject(agent: str, project: str = "*", bundle: str = "*", chunk: int | str = "*") -> str:
    return f"task-work.{agent}.{project}.{bundle}.{chunk}"


def direct_get_subject(project: str) -> str:
    return jetstream.direct_get_subject(STREAM, subject("*", project))
