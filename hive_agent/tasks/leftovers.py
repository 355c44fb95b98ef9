"""Puts a task down: saves and releases what the agent still holds, and records what it has cost."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from hive_agent.core.journal import Journal
from hive_agent.core.spec import Spec
from hive_agent.tasks import clone as clones
from hive_agent.tasks.assignment import JOURNAL_NAME, Assignment, Record
from hive_agent.tasks.clone import Clone
from hive_agent.tasks.saving import Saving
from swarm_wire import task_log
from swarm_wire.client.live_board import EntryRefused, LiveBoard
from swarm_wire.errors import SwarmError
from swarm_wire.task import Task
from swarm_wire.task_states import HELD, TaskState


@dataclass
class Leftovers:
    spec: Spec
    journal: Journal
    live: LiveBoard
    assignment_of: Callable[[Record], Assignment]
    clone_for: Callable[[Task], Clone]

    def __post_init__(self) -> None:
        self.record = self.journal.load(JOURNAL_NAME, Record)
        """Of the last claim. The board may know of one that was made on another hive."""

    @property
    def exist(self) -> bool:
        return bool(self._records())

    async def put_down(self, why: str, *, setback: bool) -> None:
        records = self._records()
        self.record = self.record or next(iter(records), None)
        for assignment in map(self.assignment_of, records):
            with suppress(EntryRefused):
                if (task := assignment.task) and assignment.is_held:
                    await self._save(task, assignment)
                    await assignment.say(task_log.Released(why, setback))
                await assignment.record_the_cost()
        with self.journal.unsynced():
            self.journal.save(JOURNAL_NAME, None)
        try:
            await clones.remove(self.spec.for_tasks())
            await clones.remove_histories(self.spec, but=self.live.board.projects)
        finally:
            self.record = None  # Only now may another clone be made.

    async def _save(self, task: Task, assignment: Assignment) -> None:
        if (start := assignment.record.start) and task.state is not TaskState.CHECKING:
            with suppress(SwarmError, OSError):  # What was saved before stays.
                await Saving(assignment, self.clone_for(task), start, goes_on=True).save()

    def _records(self) -> list[Record]:
        own = self.record
        return [*filter(None, [own])] + [
            Record(task.id, task.claim.token)
            for task in self.live.board.in_state(*HELD, TaskState.REVIEW)
            if task.claim and task.claim.agent == self.spec.name
            if not (own and own.token == task.claim.token)
        ]
