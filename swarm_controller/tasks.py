"""Everything that an operator does with tasks."""

import os
import re
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from datetime import timedelta

import anyio

from swarm_controller.actions import adding_tasks, task_alerts, task_audit
from swarm_controller.actions.adding_tasks import checked_budget, checked_text
from swarm_controller.actions.backlog import Backlog, read_backlog
from swarm_controller.actions.draft import Draft
from swarm_controller.store import jetstream
from swarm_controller.views import task_history, task_work, transcripts
from swarm_controller.views.task_history import REJECTED, TaskDetail
from swarm_controller.views.task_work import MAX_DIFF_BYTES, Diff
from swarm_controller.views.tasks import (
    TaskStatus,
    alert_of,
    find,
    going_on,
    project_named,
    status_of,
)
from swarm_host.config.loading import load_config
from swarm_host.config.projects import is_url
from swarm_host.git import remote
from swarm_host.layout import SwarmDir, expand_home
from swarm_wire import task_log
from swarm_wire.agent_events import Event
from swarm_wire.alerts import AlertCode
from swarm_wire.client.directory import NotSetUp
from swarm_wire.client.link import Link, NoResponders
from swarm_wire.client.live_board import EntryRefused, LiveBoard
from swarm_wire.client.projects import has_a_lander
from swarm_wire.errors import BrokerAway, InvalidInput, SwarmError
from swarm_wire.money import dollars
from swarm_wire.names import OPERATOR
from swarm_wire.task import Task
from swarm_wire.task_board import Board
from swarm_wire.task_log import MAX_DETAIL_CHARS, Entry
from swarm_wire.task_states import TaskState

_LOOK_SECONDS = 1
_REST_SECONDS_A_TASK = 5e-5
"""Each look goes over the whole board."""
_LANDER_LOOKS_WITHIN_SECONDS = 5
"""The cause of its trouble may just have been mended."""
_OF_THE_LANDER = (AlertCode.LANDING_WAITS, AlertCode.PROJECT_TROUBLE)
_NO_LANDER = "no lander is running; start `up` or `serve`"
_Statuses = list[TaskStatus]


@dataclass(frozen=True)
class Imported:
    added: _Statuses
    known: _Statuses
    """Those that an earlier import has added."""
    skipped: int
    """How many the file says are done."""


class Tasks:
    """`Controller.tasks`. Only landing needs `up` or `serve` to be running."""

    def __init__(self, link: Link, swarm: SwarmDir | None) -> None:
        self._link = link
        self._swarm = swarm
        self._live = LiveBoard(link, OPERATOR)

    async def board(self) -> Board:
        """As of now. It goes on changing with later calls, and is only to be read."""
        try:
            return await self._live.catch_up()
        except NoResponders:
            if await jetstream.stream_info(self._link, task_log.STREAM):
                raise
            raise NotSetUp from None

    async def add(
        self,
        project: str,
        title: str,
        *,
        body: str = "",
        after: Iterable[str] = (),
        budget_usd: float | None = None,
        id: str | None = None,
    ) -> TaskStatus:
        """To add it again with the same `id` and title changes nothing."""
        board, earlier = await self.board(), after.split(",") if isinstance(after, str) else after
        name = project_named(board, project)
        draft = Draft(title, body, None if id is None else id.strip(), tuple(earlier), budget_usd)
        drafts = [adding_tasks.named(board, name, draft)]
        (one,) = await adding_tasks.add(self._link, self._live, name, drafts, keep_ids=True)
        return status_of(board, one.task)

    async def import_backlog(
        self,
        project: str,
        backlog: str | os.PathLike[str] | Backlog,
        *,
        budget_usd: float | None = None,
    ) -> Imported:
        """From a file: a Markdown list, CSV, or the JSON of `gh issue list`.

        `budget_usd` is for each task that has none of its own.
        """
        read = backlog if isinstance(backlog, Backlog) else read_backlog(expand_home(backlog))
        drafts = [
            replace(one, budget_usd=budget_usd) if one.budget_usd is None else one
            for one in read.drafts
        ]
        board = await self.board()
        done = await adding_tasks.add(self._link, self._live, project_named(board, project), drafts)
        added = [status_of(board, one.task) for one in done if one.is_new]
        known = [status_of(board, one.task) for one in done if not one.is_new]
        return Imported(added, known, read.skipped)

    async def list(self, project: str | None = None) -> _Statuses:
        """Oldest first."""
        board = await self.board()
        has_tasks = any(task.project == project for task in board.tasks.values())
        name = project if project is None or has_tasks else project_named(board, project)
        tasks = [one for one in board.tasks.values() if name in (None, one.project)]
        return await self._statuses(board, tasks)

    async def show(self, task_id: str) -> TaskDetail:
        return await task_history.read(self._link, self._live, await self._find(task_id))

    async def diff(self, task_id: str, *, max_bytes: int = MAX_DIFF_BYTES) -> Diff:
        """Of what has landed, or else of its latest work."""
        return await task_work.diff(self._link, self._swarm, await self._find(task_id), max_bytes)

    async def fetch(self, task_id: str, into: str | os.PathLike[str] | None = None) -> str:
        """Makes a branch of its latest work, by default in its own repository. Returns its name."""
        task = await self._find(task_id)
        location = self._location_of(task) if into is None else os.fspath(into)
        location = location if is_url(location) else str(expand_home(location).resolve())
        async with task_work.opened(self._link, self._swarm, task) as (repository, commit):
            branch = f"swarm-task/{task.id}-{commit[:7]}"
            await remote.push(repository, location, commit, branch)
        return branch

    async def transcript(self, task_id: str) -> AsyncGenerator[tuple[str, Event], None]:
        """The turns of each agent that has held it, with that agent's name."""
        task = await self._find(task_id)
        await jetstream.sync_clock(self._link)
        since = self._link.now() - task.added_at + timedelta(minutes=1)
        for agent in dict.fromkeys(claim.agent for claim in task.costs):
            async with aclosing(transcripts.read(self._link, agent, since, follow=False)) as events:
                async for event in events:
                    if event.task == task.id:
                        yield agent, event

    async def approve(self, task_id: str, *, work: str | None = None) -> TaskStatus:
        """Also in a reviewer's place. Given the `work` that you have read, it approves no other."""
        return await self._say(task_id, task_log.Approved(), "approved", work)

    async def reject(
        self, task_id: str, reason: str = "", *, work: str | None = None
    ) -> TaskStatus:
        """Sends it back to a worker, which is a round."""
        notes = checked_text(reason, "reason", MAX_DETAIL_CHARS).strip()
        gist = notes.partition("\n")[0][:200]
        said = f"{REJECTED}: {gist}" if gist else REJECTED
        entry = task_log.Returned(said, notes * (gist != notes))
        return await self._say(task_id, entry, "rejected", work)

    async def retry(
        self, task_id: str, note: str = "", *, budget_usd: float | None = None
    ) -> TaskStatus:
        """With three more rounds, from its kept work. Those who hold it are given the `note`.

        `budget_usd` replaces the budget that it has met, or else its own.
        """
        task, usd = await self._find(task_id), checked_budget(budget_usd)
        entry = task_log.Retried(checked_text(note, "note", MAX_DETAIL_CHARS).strip())
        if why := self._live.board.refusal(OPERATOR, task.id, entry, self._link.now()):
            raise EntryRefused(f"{why}, and cannot be retried")
        limited = task.over_budget() or task
        if (budget := limited.budget_usd if usd is None else usd) is not None:
            if limited.usd_with_parts >= budget:
                spent = f"{limited.id} has spent {dollars(limited.usd_with_parts)} already"
                raise SwarmError(spent, "give it a larger budget than that")
            if usd is not None:
                await self.set_budget(limited.id, usd)
        if task.state is TaskState.CANCELLED:
            await self._retry_the_parts_of(task)
        return await self._say(task.id, entry, "retried")

    async def set_budget(self, task_id: str, usd: float | None) -> TaskStatus:
        """For it and all of its parts, from its start. None lifts it."""
        return await self._say(task_id, task_log.Budgeted(checked_budget(usd)), "changed")

    async def cancel(self, task_id: str) -> _Statuses:
        """With its parts. Running turns are ended, and the work is kept."""
        task = await self._find(task_id)
        cancelled, refusals = [], []
        for one in list(task.family()):
            try:
                cancelled.append(await self._say(one.id, task_log.Cancelled(), "cancelled"))
            except EntryRefused as refusal:  # It has ended.
                refusals.append(refusal)
        if not cancelled:
            raise refusals[0]
        return cancelled

    async def wait(
        self,
        *task_ids: str,
        timeout: float | None = None,
        on_change: Callable[[TaskStatus], None] | None = None,
    ) -> _Statuses:
        """Until each has ended or needs a person, or the time is up. With no ids, all tasks."""
        # News wakes one waiter, so each wait listens by itself.
        news, board = LiveBoard(self._link, OPERATOR), await self.board()
        ids = [find(board, one).id for one in task_ids]
        patience = anyio.current_time() + _LANDER_LOOKS_WITHIN_SECONDS
        states = {task.id: task.state for task in board.tasks.values()}
        tasks = list(board.tasks.values())
        async with news.listening():
            with anyio.move_on_after(timeout):
                while True:
                    with suppress(BrokerAway):
                        board = await self._live.catch_up()
                    tasks = [find(board, one) for one in ids] or list(board.tasks.values())
                    for task in (one for one in tasks if states.get(one.id) is not one.state):
                        states[task.id] = task.state
                        if on_change:
                            on_change(status_of(board, task))
                    is_patient = anyio.current_time() < patience and _lander_has_trouble(board)
                    if not (going_on(board, tasks) or is_patient):
                        break
                    await anyio.sleep(len(board.tasks) * _REST_SECONDS_A_TASK)
                    await news.wait_for_news(_LOOK_SECONDS)
        with suppress(SwarmError):  # So that `status` agrees with what this returns.
            await task_alerts.publish(self._link, board)
        return [status_of(board, task) for task in tasks if not ids or task.id in ids]

    async def _retry_the_parts_of(self, task: Task) -> None:
        """Each before its parent, which would else be complete without it."""
        for part in task.parts:
            await self._retry_the_parts_of(part)
            if part.state is TaskState.CANCELLED:
                await self._say(part.id, task_log.Retried(), "retried")

    async def _statuses(self, board: Board, tasks: Iterable[Task]) -> _Statuses:
        """The board cannot know that a task waits for a lander."""
        statuses = [status_of(board, task) for task in tasks]
        waiting = {one.project for one in statuses if one.state is TaskState.LANDING}
        if waiting:
            await jetstream.sync_clock(self._link)
        unserved = {name for name in waiting if not await has_a_lander(self._link, name)}
        return [
            replace(one, reason=_NO_LANDER)
            if one.state is TaskState.LANDING and one.project in unserved
            else one
            for one in statuses
        ]

    async def _find(self, task_id: str) -> Task:
        return find(await self.board(), task_id)

    async def _say(
        self, task_id: str, entry: Entry, done: str, work: str | None = None
    ) -> TaskStatus:
        if work is not None and not re.fullmatch("[0-9a-f]{7,40}", work):
            raise InvalidInput(f"{work[:80]!r} is no commit", "give 7 to 40 digits of its id")
        task = await self._find(task_id)

        def choose(_: Board) -> tuple[str, Entry]:
            if work and not (task.work and task.work.commit.startswith(work)):
                raise EntryRefused(f"the work of {task.id} has changed")
            return task.id, entry

        try:
            choose(self._live.board)
            if why := self._live.board.refusal(OPERATOR, task.id, entry, self._link.now()):
                raise EntryRefused(why)
            await task_audit.record(self._link, task, entry)
            await self._live.decide(choose)
        except EntryRefused as refusal:
            raise EntryRefused(f"{refusal}, and cannot be {done}") from None
        await task_alerts.publish(self._link, self._live.board)
        return status_of(self._live.board, task)

    def _location_of(self, task: Task) -> str:
        config = self._swarm and load_config(self._swarm.config).projects.get(task.project)
        if not (self._swarm and config):
            raise SwarmError(f"swarm.toml here has no project {task.project}", "give --into")
        return config.location(self._swarm)


def _lander_has_trouble(board: Board) -> bool:
    alerts = (alert_of(board, task) for task in board.in_state(TaskState.READY, TaskState.LANDING))
    return any(alert and alert.code in _OF_THE_LANDER for alert in alerts)
