"""Claims a task when the agent is free, and sees the claim to its end, whatever happens."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

import anyio

from hive_agent.core.journal import Journal
from hive_agent.core.spec import Spec
from hive_agent.core.wakeup import wait_for_any
from hive_agent.sandbox.sandbox import Sandbox
from hive_agent.state.alerts import Alerts
from hive_agent.state.header import HeaderPublisher
from hive_agent.state.holds import Holds
from hive_agent.state.shown_state import Hold
from hive_agent.subagents.running import Subagents
from hive_agent.tasks.assignment import Assignment, Record
from hive_agent.tasks.clone import Clone
from hive_agent.tasks.leftovers import Leftovers
from hive_agent.tasks.offers import Offers
from hive_agent.tasks.reviewing import review
from hive_agent.tasks.turns import Turns
from hive_agent.tasks.working import Working
from hive_agent.turn.conversation import Conversation
from hive_agent.turn.loop import Finish
from swarm_host.backoff import backoff
from swarm_host.lifetime import task_group
from swarm_wire import task_log
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.live_board import EntryRefused
from swarm_wire.errors import BrokerAway, SwarmError
from swarm_wire.task import Task
from swarm_wire.task_board import Board
from swarm_wire.task_log import Entry
from swarm_wire.task_states import UNDER_WAY, TaskState

_MAX_SETBACKS = 10
_LEAVE_SECONDS = 3


@dataclass
class TaskWorker:
    """Is the turn loop's `Tasks`."""

    spec: Spec
    journal: Journal
    holds: Holds
    alerts: Alerts
    header: HeaderPublisher
    sandbox: Sandbox
    offers: Offers
    subagents: Subagents
    new_conversation: Callable[[], Conversation]

    def __post_init__(self) -> None:
        self.changed = self.offers.changed
        self.assignment: Assignment | None = None
        self._leftovers = Leftovers(
            self.spec, self.journal, self.offers.live, self._assignment_of, self._clone_for
        )
        self._failures, self._not_before = 0, 0.0

    @cached_property
    def _conversation(self) -> Conversation:
        """One for all tasks, so that an outage is waited out once. Each starts it afresh."""
        return self.new_conversation()

    @property
    def parked(self) -> Hold | None:
        return self._conversation.parked if "_conversation" in vars(self) else None

    @property
    def is_due(self) -> bool:
        offers, holds = self.offers, self.holds
        if not (offers.is_current and holds.is_informed) or holds.stopping:
            return False
        if time.monotonic() < self._not_before or "workdir" not in self.spec.kind.keys:
            return False
        if self._leftovers.exist:
            return False
        if offers.best(offers.live.board) is None:
            self.alerts.set("tasks")
            return False
        return holds.may_start and not (self.parked or self.subagents.are_at_work)

    def recover(self) -> None:
        """Before any subagent runs: those of a task must not go on in the agent's own workdir."""
        if record := self._leftovers.record:
            self.subagents.dismiss_after(record.subagents_before, "a crash")

    async def put_down_forever(self) -> None:
        """Beside the turn loop, so that neither mail nor a pause keeps a task from the others."""
        while True:
            if self.offers.is_current and self.offers.is_looking and self._leftovers.exist:
                with self._reporting():
                    await self._leftovers.put_down("its agent was restarted", setback=True)
                self.changed.notify()
            await self.changed.wait()

    def interrupt(self) -> None:
        if self.assignment:
            self.assignment.was_interrupted = True
            self._conversation.interrupt()

    async def take_one(self, finish: Finish) -> None:
        self.offers.is_looking = False
        try:
            with self._reporting():
                await self._claim_and_work(finish)
        finally:
            self.offers.is_looking = True
            self.offers.live.nudge()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (SwarmError, OSError) as error:
            self._failures += 1
            self._not_before = time.monotonic() + backoff(self._failures, first=1, most=300)
            if not isinstance(error, BrokerAway):
                self.alerts.set("tasks", _cannot_take_tasks(error))
        else:
            self._failures = 0
            self.alerts.set("tasks")

    async def _claim_and_work(self, finish: Finish) -> None:
        live, token = self.offers.live, secrets.token_hex(8)

        def claim(board: Board) -> tuple[str, Entry] | None:
            if (task := self.offers.best(board)) is None:
                return None
            self._clone_for(task).check_the_hive()
            return task.id, task_log.Claimed(claim=token)

        if (task_id := await live.decide(claim)) is None:
            return
        task = live.board.tasks[task_id]
        record = Record(task_id, token, self.subagents.tree.last_number)
        is_review = task.state is TaskState.REVIEW
        assignment = self._assignment_of(record, is_review=is_review)
        assignment.keep()
        why, setback, is_stopping = "its agent has stopped work on it", False, False
        self.assignment = assignment
        self.header.show(task=task_id)
        try:
            await self._see_through(task, assignment, finish)
        except (SwarmError, OSError) as error:
            why, setback = f"its agent could not go on: {error}", True
            raise
        except anyio.get_cancelled_exc_class():
            is_stopping = True
            raise
        finally:
            self.assignment, self._leftovers.record = None, assignment.record
            self.header.show(task=None)
            with anyio.move_on_after(_LEAVE_SECONDS if is_stopping else None, shield=is_stopping):
                await self._leftovers.put_down(why, setback=setback)

    async def _see_through(self, task: Task, assignment: Assignment, finish: Finish) -> None:
        turns = Turns(assignment, self._conversation, self.subagents, finish)
        try:
            with suppress(EntryRefused):
                async with task_group() as beside:
                    beside.start_soon(self._watch, assignment, turns, beside.cancel_scope)
                    end = await self._work(task, assignment, turns)
                    await turns.close()
                    await assignment.say(end)
        finally:
            with anyio.move_on_after(10, shield=True):
                await turns.close()

    async def _work(self, task: Task, assignment: Assignment, turns: Turns) -> Entry:
        if task.setbacks >= _MAX_SETBACKS:
            last = f"; last: {task.reason}" * bool(task.reason)
            return task_log.Blocked(f"{task.setbacks} holders in a row could not go on{last}")
        if why := assignment.why_it_must_halt:
            return task_log.Blocked(why)
        if assignment.is_review:
            return await review(task, assignment, self._clone_for(task), turns)
        return await Working(task, assignment, self._clone_for(task), turns).run()

    async def _watch(self, assignment: Assignment, turns: Turns, work: anyio.CancelScope) -> None:
        """Ends the work once the task is cancelled or another's, and keeps its budget known."""
        while assignment.is_held and (task := assignment.task) and task.state in UNDER_WAY:
            if assignment.why_it_must_halt:
                turns.halt_subagents()
            has_a_budget = any(one.budget_usd is not None for one in task.lineage())
            if has_a_budget and assignment.unrecorded_usd > 0:
                await assignment.record_the_cost()
            else:
                await wait_for_any(self.offers.changed, self.holds.changed, assignment.spent)
        while turns.is_finishing:
            await self.offers.changed.wait(0.05)
        work.cancel()

    def _assignment_of(self, record: Record, *, is_review: bool = False) -> Assignment:
        live, settings = self.offers.live, self.offers.settings
        return Assignment(
            self.spec.name, live, self.journal, self.alerts, settings, record, is_review
        )

    def _clone_for(self, task: Task) -> Clone:
        if (project := self.offers.live.board.projects.get(task.project)) is None:
            raise EntryRefused(f"there is no project {task.project}")
        return Clone(self.spec.for_tasks(), self.offers.link, self.sandbox, task.project, project)


def _cannot_take_tasks(error: SwarmError | OSError) -> Alert:
    problem, mend = (error.problem, error.mend) if isinstance(error, SwarmError) else (error, None)
    text = f"it cannot take tasks: {problem}"
    return Alert(AlertCode.CANNOT_TAKE_TASKS, text, mend or "mend that; it tries again by itself")
