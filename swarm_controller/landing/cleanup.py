"""Deletes from the broker the bundles and packs that nothing names, and forgets old tasks."""

from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta

import anyio

from swarm_controller.store import jetstream
from swarm_wire import project_state, task_log, task_work
from swarm_wire.client.link import Link
from swarm_wire.client.live_board import LiveBoard
from swarm_wire.client.projects import read_tip
from swarm_wire.errors import SwarmError
from swarm_wire.task import Task
from swarm_wire.task_board import MAX_TASKS, Board
from swarm_wire.task_log import Entry
from swarm_wire.task_states import TaskState

SWEEP_SECONDS = 300
_KEPT = timedelta(days=90)
_AT_ONCE = 1000
_ENDED = (TaskState.LANDED, TaskState.CANCELLED)

Unnamed = set[tuple[str, str, int]]
"""The stream, the subjects and the number of chunks of each file."""


async def clean_forever(link: Link, live: LiveBoard) -> None:
    unnamed: Unnamed = set()
    while True:
        with suppress(SwarmError):
            unnamed = await sweep(link, live, unnamed)
        await anyio.sleep(SWEEP_SECONDS)


async def sweep(link: Link, live: LiveBoard, last_time: Unnamed) -> Unnamed:
    """A file goes only if it was so last time too, so that none goes while it is in use."""
    await _forget_old_tasks(link, live)
    board = await live.catch_up()
    named = {
        task_work.subject(task.work.author, task.project, task.work.bundle)
        for task in board.tasks.values()
        if task.work
    }
    for project in board.projects:
        tip = await read_tip(link, project)
        named |= (
            {project_state.pack_subject(project, one.name) for one in tip.packs} if tip else set()
        )
    unnamed: Unnamed = set()
    for stream in (task_work.STREAM, project_state.STREAM):
        info = await jetstream.stream_info(link, stream, by_subject=True)
        chunks = (one for one in (info and info.state.subjects) or () if one.count(".") == 4)
        files = Counter(f"{chunk.rpartition('.')[0]}.*" for chunk in chunks)
        unnamed |= {(stream, file, count) for file, count in files.items() if file not in named}
    for stream, file, _ in unnamed & last_time:
        await jetstream.change(link, f"STREAM.PURGE.{stream}", {"filter": file})
    return unnamed - last_time


def forgettable(board: Board, now: datetime) -> list[str]:
    """Whole families that have ended, and that no other task waits for. The oldest go early if the
    board is nearly full."""

    def has_ended(task: Task) -> bool:
        return task.state in _ENDED and all(one.state in _ENDED for one in task.dependents)

    found: list[str] = []
    too_many = len(board.tasks) - MAX_TASKS * 4 // 5
    for root in (task for task in board.tasks.values() if task.parent is None):
        family = list(root.family())
        is_old = len(found) < too_many or all(now - one.changed_at > _KEPT for one in family)
        if is_old and len(found) < _AT_ONCE and all(map(has_ended, family)):
            found += (one.id for one in family)
    return found


async def _forget_old_tasks(link: Link, live: LiveBoard) -> None:
    ids: list[str] = []

    def forgotten(board: Board) -> tuple[str, Entry] | None:
        ids[:] = forgettable(board, link.now())
        return (task_log.SWARM, task_log.Forgotten(tuple(ids))) if ids else None

    await jetstream.sync_clock(link)
    await live.decide(forgotten)
    before = live.position  # A later task may take the same id.
    for task_id in ids:
        request = {"filter": task_log.subject("*", task_id), "seq": before}
        await jetstream.change(link, f"STREAM.PURGE.{task_log.STREAM}", request)
