"""One task, as `task_board` keeps it, and what it waits for."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from swarm_wire.task_log import Trouble, Work
from swarm_wire.task_states import TaskState


class Claim(NamedTuple):
    agent: str
    token: str


@dataclass(eq=False, slots=True)
class Task:
    id: str
    project: str
    title: str
    body: str
    added_by: str
    added_at: datetime
    position: int
    """In the log, of the entry that added it or last retried it."""
    changed_at: datetime
    key: str | None = None
    budget_usd: float | None = None
    state: TaskState = TaskState.WAITING

    after: list["Task"] = field(default_factory=list, repr=False)
    dependents: list["Task"] = field(default_factory=list, repr=False)
    parent: "Task | None" = field(default=None, repr=False)
    parts: list["Task"] = field(default_factory=list, repr=False)
    is_split: bool = False
    """Its worker has added parts, and changed nothing itself."""

    claim: Claim | None = None
    workers: dict[str, None] = field(default_factory=dict)
    """All who have held it, the latest last."""
    rounds: int = 0
    setbacks: int = 0
    """How many holders in a row have died, gone silent, or been unable to run in its clone."""
    work: Work | None = None
    summary: str = ""
    reviewed: bool = False
    cause: str = ""
    """Why it came back, for its next worker."""
    notes: list[str] = field(default_factory=list)
    """What the operator has said on retrying it, for all who hold it from then on."""
    reason: str = ""
    delay: Trouble | None = None
    pushed: list[str] = field(default_factory=list)
    commit: str | None = None

    costs: dict[Claim, float] = field(default_factory=dict)
    usd: float = 0
    usd_with_parts: float = 0

    @property
    def worker(self) -> str | None:
        return next(reversed(self.workers), None)

    def lineage(self) -> Iterator["Task"]:
        """Itself, its parent, and so on."""
        task: Task | None = self
        while task:
            yield task
            task = task.parent

    def family(self) -> Iterator["Task"]:
        """Itself, and all below it."""
        yield self
        for part in self.parts:
            yield from part.family()

    def waits_for(self) -> list["Task"]:
        if self.is_split:
            return [one for part in self.parts for one in part._unfinished(is_a_part=True)]
        found = [one for task in self.after for one in task._unfinished()]
        parent = self.parent
        if parent and not (parent.is_split or parent.state is TaskState.LANDED):
            found.append(parent)
        return found

    def over_budget(self, unrecorded_usd: float = 0) -> "Task | None":
        """It spends from its own budget, and from that of each task above it."""
        for task in self.lineage():
            spent = round(task.usd_with_parts + unrecorded_usd, 9)
            if task.budget_usd is not None and spent >= task.budget_usd:
                return task
        return None

    def _unfinished(self, *, is_a_part: bool = False) -> list["Task"]:
        """A part that the operator has cancelled is no longer wanted."""
        if self.state is TaskState.LANDED:
            return [one for part in self.parts for one in part._unfinished(is_a_part=True)]
        return [] if is_a_part and self.state is TaskState.CANCELLED else [self]
