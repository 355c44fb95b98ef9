"""What the lander and `hive-agent check` say to each other, a line of JSON each way for a check.

The sandbox is the agent's code, which the controller does not import.
"""

from swarm_wire.codec import Payload
from swarm_wire.task_log import Project

CLONE = "tasks/clone"
"""Where in its folder the checker finds the files."""
_MAX_GIST_CHARS = 120


class Request(Payload, frozen=True):
    project: Project
    read_dirs: list[str]


class Verdict(Payload, frozen=True):
    failure: str = ""
    """Empty if it has passed."""
    output: str = ""

    @property
    def last_words(self) -> str:
        """To follow `failure`. Test runners sum up in their last line."""
        line = self.output.strip().rpartition("\n")[2].strip(" =")
        return f": {line[:_MAX_GIST_CHARS]}" if line else ""


class Reply(Payload, frozen=True):
    verdict: Verdict | None = None
    problem: str = ""
    """Why it could not be run."""
    mend: str | None = None
