"""A task's commit, in a repository on this machine."""

import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from swarm_host.git import transfer
from swarm_host.git.repository import Repository
from swarm_host.layout import SwarmDir
from swarm_wire.client.link import Link
from swarm_wire.client.projects import read_tip
from swarm_wire.errors import SwarmError
from swarm_wire.task import Task

MAX_DIFF_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Diff:
    commit: str
    text: str
    truncated: bool
    """Whether it goes on past the bound."""


@asynccontextmanager
async def opened(
    link: Link, swarm: SwarmDir | None, task: Task
) -> AsyncIterator[tuple[Repository, str]]:
    """With the commit. Where there is no mirror to borrow from, it gets the history first."""
    work, commit = task.work, task.commit or (task.work and task.work.commit)
    if not commit:
        raise SwarmError(f"{task.id} has changed nothing{' itself' * task.is_split}")
    mirror = swarm and swarm.mirror(task.project)
    lender = Repository(mirror) if mirror and os.access(mirror / "HEAD", os.R_OK) else None
    with tempfile.TemporaryDirectory(prefix="hive-task-") as folder:
        repository = Repository.at(Path(folder), borrowing=lender)
        if not await repository.known([work.start if work else commit]):
            if (tip := await read_tip(link, task.project)) is None:
                raise SwarmError(f"the broker has no history of {task.project}")
            await transfer.get_history(link, task.project, tip, repository)
        if work:
            await transfer.get_work(link, task.project, work, repository)
        yield repository, commit


async def diff(link: Link, swarm: SwarmDir | None, task: Task, max_bytes: int) -> Diff:
    async with opened(link, swarm, task) as (repository, commit):
        return Diff(commit, *await repository.diff(commit, max_bytes))
