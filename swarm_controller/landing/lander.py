"""One project's lander: looks at the repository, checks what waits, pushes, and records that.

It keeps nothing that it could not make again. Before a push it writes the commit to the log, and
each time that the repository has changed it looks for such commits there. So a task lands once,
wherever the lander is killed.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from anyio.abc import TaskGroup

from swarm_controller.landing.checks import Checks
from swarm_controller.landing.following import Following
from swarm_controller.landing.history import History
from swarm_controller.landing.merge_queue import Candidate, MergeQueue
from swarm_controller.landing.mirror import Heads, Mirror
from swarm_host.backoff import backoff
from swarm_host.config.projects import is_url
from swarm_host.git.remote import BranchMoved, PushRefused
from swarm_wire import task_log
from swarm_wire.client.link import Link
from swarm_wire.client.live_board import EntryRefused, LiveBoard
from swarm_wire.task import Task
from swarm_wire.task_board import Board
from swarm_wire.task_log import Entry, Trouble, Work
from swarm_wire.task_states import OPEN, TaskState

_LOCAL_SECONDS, _REMOTE_SECONDS = 2, 30
_NOT_LANDED = [state for state in TaskState if state is not TaskState.LANDED]


@dataclass
class Lander:
    link: Link
    live: LiveBoard
    mirror: Mirror
    tasks: TaskGroup
    wake: Callable[[], None]

    def __post_init__(self) -> None:
        self.checks = Checks(self.mirror, self.tasks, self.wake)
        self._following = Following(self.mirror, self.checks)
        self._queue = MergeQueue(self.link, self.mirror, self.checks)
        self._history = History(self.link, self.mirror, self._starts)
        self._interval = _REMOTE_SECONDS if is_url(self.mirror.location) else _LOCAL_SECONDS
        self._heads: Heads | None = None
        self._reconciled: Heads | None = None
        self._looked_at, self._seen, self._published_seen = 0.0, 0, 0
        self._looked_for: set[Work | None] = set()
        self._pinned: Heads | None = None
        """A new commit on `base` makes every check begin again. So it waits until some task has
        got further, or a busy `base` would keep all from landing."""
        self._refusal: Trouble | None = None
        self._refusals, self._next_push = 0, 0.0

    async def step(self) -> Trouble | None:
        """Does all that can be done now. It waits for no check. Raises `SwarmError`."""
        heads = await self._look_if_due()
        landing = self._in_state(TaskState.LANDING)
        footing = await self._following.footing(heads, is_busy=bool(landing))
        if not footing.is_checking and (not footing.merged or self._refusal):
            self._published_seen = self._seen
        await self._history.publish(footing.tip, self._published_seen)
        if heads != self._reconciled:
            await self._record_what_has_landed(heads)
            self._reconciled, landing = heads, self._in_state(TaskState.LANDING)

        self._pinned = heads if landing and not any(task.delay for task in landing) else None
        if footing.merged:
            await self._push(footing.merged, heads, footing.tip)
        elif not footing.is_checking:
            decision = await self._queue.decide(landing, footing.tip)
            for task, work, entry in decision.entries:
                await self._say(task, work, entry)
            if decision.landable or decision.entries:
                self._pinned = None
            if decision.landable:
                await self._land(decision.landable, heads, footing.tip)
            else:
                self._refusal, self._refusals = None, 0
        self.checks.drop_the_unasked()
        return self._refusal if landing and self._refusal else footing.trouble

    async def _look_if_due(self) -> Heads:
        """Also for each task that is new, or new to landing: the user may have committed."""
        position = self.live.position
        has_new = any(task.position > self._seen for task in self._in_state(*OPEN))
        landing = {task.work for task in self._in_state(TaskState.LANDING)}
        is_due = time.monotonic() - self._looked_at >= self._interval
        if self._heads is None or is_due or has_new or not landing <= self._looked_for:
            self._heads = await self.mirror.look()
            self._looked_at, self._looked_for = time.monotonic(), landing
            self._seen = position if has_new or not self._seen else self._seen
        pinned = None if has_new or self._refusal or not landing else self._pinned
        return pinned if pinned and pinned.branch == self._heads.branch else self._heads

    async def _land(self, candidates: list[Candidate], heads: Heads, tip: str) -> None:
        for one in candidates:
            is_known = one.commit in one.task.pushed
            if not (is_known or await self._say(one.task, one.work, task_log.Pushing(one.commit))):
                return self.wake()
        await self.live.catch_up()
        if not all(_waits_to_land(one.task, one.work) for one in candidates):
            return self.wake()
        if await self._push(candidates[-1].commit, heads, tip):
            for one in candidates:
                await self._record(one.task, task_log.Landed(one.commit, one.output))
            self._reconciled = self._heads
            await self.mirror.repository.tidy(candidates[-1].commit)
        return None

    async def _push(self, commit: str, heads: Heads, tip: str) -> bool:
        if time.monotonic() < self._next_push:
            return False
        self._heads = None  # Whatever comes of it, the repository may have changed.
        try:
            await self.mirror.push(commit)
        except BranchMoved:
            self.wake()
            return False
        except PushRefused as refusal:
            self._refusal = Trouble(refusal.problem, f"{refusal.mend}; it tries again by itself")
            self._refusals += 1
            self._next_push = time.monotonic() + backoff(self._refusals, 0.5, self._interval)
            return False
        self._heads, self._refusal, self._refusals = Heads(heads.base, commit), None, 0
        self._pinned = self._pinned and self._heads
        self._following.moved_to(heads.base, commit)
        # First, so that a task which has waited for this one starts on top of it.
        await self._history.publish(commit, self._published_seen, follows=tip)
        self.wake()
        return True

    async def _record_what_has_landed(self, heads: Heads) -> None:
        contains = self.mirror.repository.contains
        await self.live.catch_up()  # Whoever has pushed had written to the log before.
        for task in self._in_state(*_NOT_LANDED):
            for commit in task.pushed:
                if any([await contains(head, commit) for head in heads if head]):
                    await self._record(task, task_log.Landed(commit))

    async def _record(self, task: Task, landed: Entry) -> None:
        with suppress(EntryRefused):  # Another lander has.
            await self.live.append(task.id, task_log.fitted(landed))

    async def _say(self, task: Task, work: Work, entry: Entry) -> bool:
        """Unless the task has moved on."""

        def choose(_: Board) -> tuple[str, Entry] | None:
            return (task.id, task_log.fitted(entry)) if _waits_to_land(task, work) else None

        return await self.live.decide(choose) is not None

    def _in_state(self, *states: TaskState) -> list[Task]:
        return self.live.board.in_state(*states, project=self.mirror.name)

    def _starts(self) -> list[str]:
        return [task.work.start for task in self._in_state(*_NOT_LANDED) if task.work]


def _waits_to_land(task: Task, work: Work) -> bool:
    return task.state is TaskState.LANDING and task.work == work
