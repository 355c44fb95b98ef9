"""Keeps a worker's work in the broker as it goes, so that another can go on from there."""

import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import anyio

from hive_agent.tasks.assignment import Assignment
from hive_agent.tasks.clone import Clone, Snapshot
from swarm_host.git.vetting import Unfit
from swarm_wire import task_log, task_work
from swarm_wire.client import chunks
from swarm_wire.task_log import Work

_LOOK_SECONDS = 0.5
_FIRST_SECONDS, _EVERY_SECONDS = 2, 60


@dataclass
class Saving:
    assignment: Assignment
    clone: Clone
    start: str
    goes_on: bool

    def __post_init__(self) -> None:
        self._tree = ""
        self._work: Work | None = None

    async def upload(self) -> tuple[Snapshot, Work | None]:
        """No work if nothing is changed. Raises `Unfit`."""
        snapshot, bundle = await self.clone.snapshot(self.start, self._tree, goes_on=self.goes_on)
        if commit := snapshot.commit:
            agent, begins = self.assignment.agent, bundle.tell()

            async def store() -> Work:
                name = secrets.token_hex(8)
                bundle.seek(begins)
                subject_of = partial(task_work.subject, agent, self.clone.name, name)
                count = await chunks.upload(self.clone.link, subject_of, bundle)
                return Work(self.start, commit, agent, name, count)

            self._work, self._tree = await self.assignment.patiently(store), snapshot.tree
        return snapshot, None if snapshot.is_empty else self._work

    async def save(self) -> None:
        """What cannot be committed now is told of when the turn has ended."""
        with suppress(Unfit):
            _, work = await self.upload()
            if work and self.assignment.task and work != self.assignment.task.work:
                await self.assignment.say(task_log.Saved(work))

    async def save_forever(self) -> None:
        """Whenever the worker commits, and at least once a minute."""
        interval, committed_at = _FIRST_SECONDS, self.clone.last_commit_at()
        while True:
            due = time.monotonic() + interval
            while time.monotonic() < due and self.clone.last_commit_at() == committed_at:
                await anyio.sleep(_LOOK_SECONDS)
            committed_at, interval = self.clone.last_commit_at(), min(2 * interval, _EVERY_SECONDS)
            await self.save()
            await self.assignment.record_the_cost()
