"""Claims a task when the agent is free, and sees the claim to its end, whatever happens."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import anyio
import anyio.lowlevel

from hive_agent.core.journal import Journal
from hive_agent.core.spec import Spec
from hive_agent.core.wakeup import wait_for_any
from hive_agent.sandbox.sandbox import Sandbox
from hive_agent.state.alerts import Alerts
from hive_agent.state.header import HeaderPublisher
from hive_agent.state.holds import Holds
from hive_agent.state.shown_state import Hold
from hive_agent.subagents.running import Subagents
from hive_agent.tasks import clone as clones
from hive_agent.tasks.assignment import JOURNAL_NAME, Assignment, Record
from hive_agent.tasks.clone import Clone
from hive_agent.tasks.offers import Offers
from hive_agent.tasks.reviewing import review
from hive_agent.tasks.saving import Saving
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
from swarm_wire.task_states import HELD, UNDER_WAY, TaskState

_MAX_DEATHS = 10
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
        self._left_over = self.journal.load(JOURNAL_NAME, Record)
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
        if self._left_over or self._held():
            return True
        if offers.best(offers.live.board) is None:
            self.alerts.set("tasks")
            return False
        return holds.may_start and not (self.parked or self.subagents.are_at_work)

    def recover(self) -> None:
        """Before any subagent runs: those of a task must not go on in the agent's own workdir."""
        if self._left_over:
            self.subagents.dismiss_after(self._left_over.subagents_before, "a crash")

    def interrupt(self) -> None:
        if self.assignment:
            self._conversation.interrupt()

    async def take_one(self, finish: Finish) -> None:
        await anyio.lowlevel.checkpoint()  # A step that changes nothing must not stop all else.
        self.offers.is_looking = False
        try:
            if self._left_over or self._held():
                await self._put_down("its agent was restarted", crashed=True)
            else:
                await self._claim_and_work(finish)
            self._failures = 0
            self.alerts.set("tasks")
        except (SwarmError, OSError) as error:
            self._failures += 1
            self._not_before = time.monotonic() + backoff(self._failures, first=1, most=300)
            if not isinstance(error, BrokerAway):
                self.alerts.set("tasks", _cannot_take_tasks(error))
        finally:
            self.offers.is_looking = True
            self.offers.live.nudge()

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
        why: str | None = "its agent has left it"
        self.assignment = assignment
        self.header.show(task=task_id)
        try:
            await self._see_through(task, assignment, finish)
        except (SwarmError, OSError) as error:
            why = f"its agent could not go on: {error}"
            raise
        except anyio.get_cancelled_exc_class():
            why = None
            raise
        finally:
            self.assignment, self._left_over = None, assignment.record
            self.header.show(task=None)
            with anyio.move_on_after(None if why else _LEAVE_SECONDS, shield=not why):
                await self._put_down(why or "its agent was stopped")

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
        if task.deaths >= _MAX_DEATHS:
            return task_log.Blocked(f"{task.deaths} agents in a row have died while they held it")
        if why := assignment.why_it_must_halt:
            return task_log.Blocked(why)
        if assignment.is_review:
            return await review(task, assignment, self._clone_for(task), turns)
        return await Working(task, assignment, self._clone_for(task), turns).run()

    async def _watch(self, assignment: Assignment, turns: Turns, work: anyio.CancelScope) -> None:
        """Ends the work once the task is cancelled or another's, and keeps its budget known."""
        while assignment.is_held and (task := assignment.task) and task.state in UNDER_WAY:
            if assignment.why_it_must_halt:
                turns.dismiss_subagents()
            has_a_budget = any(one.budget_usd is not None for one in task.lineage())
            if has_a_budget and assignment.unrecorded_usd > 0:
                await assignment.record_the_cost()
            else:
                await wait_for_any(self.offers.changed, self.holds.changed, assignment.spent)
        while turns.is_finishing:
            await self.offers.changed.wait(0.05)
        work.cancel()

    async def _put_down(self, why: str, *, crashed: bool = False) -> None:
        """Saves and releases what it still holds, records the cost, and removes the clone."""
        records = {
            task.id: Record(task.id, task.claim.token) for task in self._held() if task.claim
        }
        if left := self._left_over:
            records = {left.task: left} | {
                name: one for name, one in records.items() if one.token != left.token
            }
        for record in records.values():
            assignment = self._assignment_of(record)
            with suppress(EntryRefused):
                if (task := assignment.task) and assignment.is_held:
                    if record.start and task.state is not TaskState.CHECKING:
                        with suppress(SwarmError, OSError):  # What was saved before stays.
                            await Saving(assignment, self._clone_for(task), record.start).save()
                    await assignment.say(task_log.Released(why, crashed))
                await assignment.record_the_cost()
        with self.journal.unsynced():
            self.journal.save(JOURNAL_NAME, None)
        self._left_over = None
        await clones.remove(self.spec.for_tasks())
        await clones.remove_histories(self.spec, but=self.offers.live.board.projects)

    def _assignment_of(self, record: Record, *, is_review: bool = False) -> Assignment:
        live, settings = self.offers.live, self.offers.settings
        return Assignment(
            self.spec.name, live, self.journal, self.alerts, settings, record, is_review
        )

    def _held(self) -> list[Task]:
        claimed = self.offers.live.board.in_state(*HELD, TaskState.REVIEW)
        return [task for task in claimed if task.claim and task.claim.agent == self.spec.name]

    def _clone_for(self, task: Task) -> Clone:
        if (project := self.offers.live.board.projects.get(task.project)) is None:
            raise EntryRefused(f"there is no project {task.project}")
        return Clone(self.spec.for_tasks(), self.offers.link, self.sandbox, task.project, project)


def _cannot_take_tasks(error: SwarmError | OSError) -> Alert:
    problem, mend = (error.problem, error.mend) if isinstance(error, SwarmError) else (error, None)
    text = f"it cannot take tasks: {problem}"
    return Alert(AlertCode.CANNOT_TAKE_TASKS, text, mend or "mend that; it tries again by itself")
