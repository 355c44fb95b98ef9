"""A worker's part: clone, take the turn, commit, check. Each way out is one entry of the log."""

from dataclasses import dataclass

from hive_agent.core import task_prompts
from hive_agent.harness.protocol import Ending, Outcome
from hive_agent.tasks.assignment import Assignment
from hive_agent.tasks.clone import Clone
from hive_agent.tasks.saving import Saving
from hive_agent.tasks.turns import Turns
from swarm_host.git.vetting import Unfit
from swarm_host.lifetime import task_group
from swarm_wire import task_log
from swarm_wire.alerts import AlertCode
from swarm_wire.client.chunks import ChunkMissing
from swarm_wire.task import Task
from swarm_wire.task_log import Entry

_MAY_BE_THE_TASKS = (AlertCode.HARNESS_FAILING, AlertCode.MCP_SERVER_DOWN, AlertCode.TOOL_STUCK)
_INTERRUPTED = task_log.Blocked("the operator interrupted it")


def unfinished(outcome: Outcome, assignment: Assignment) -> Entry | None:
    """What follows from a turn that has not come to its own end, for a reviewer too."""
    if outcome.ending is Ending.INTERRUPTED:
        return _INTERRUPTED
    if outcome.ending is not Ending.HALTED:
        return None
    if why := assignment.why_it_must_halt:
        return task_log.Blocked(why)
    return task_log.Released(outcome.text, setback=outcome.alert_code in _MAY_BE_THE_TASKS)


@dataclass
class Working:
    task: Task
    assignment: Assignment
    clone: Clone
    turns: Turns

    async def run(self) -> Entry:
        assignment, clone = self.assignment, self.clone
        start = await assignment.patiently(clone.fetch)
        head, conflicts = await self._with_earlier_work(start)
        await clone.check_out(head)
        setup = await clone.set_up()
        assignment.keep(start=start)

        saving = Saving(assignment, clone, start, goes_on=head != start)
        async with task_group() as beside:
            beside.start_soon(saving.save_forever)
            outcome = await self.turns.run(
                self.task.added_by,
                task_prompts.body(self.task),
                task_prompts.for_the_worker(self.task, clone.project, goes_on=head != start),
                task_prompts.so_far(self.task, conflicts, setup.failure and setup.output),
            )
        await self.turns.close()
        if end := assignment.conclusion or unfinished(outcome, assignment) or _gave_up(outcome):
            await saving.save()
            return end
        return await self._hand_in(saving, outcome.text)

    async def _with_earlier_work(self, start: str) -> tuple[str, list[str]]:
        if (work := self.task.work) is None:
            return start, []
        try:
            await self.assignment.patiently(lambda: self.clone.fetch_work(work))
        except (Unfit, ChunkMissing) as error:
            self.turns.warn(f"it begins {self.task.id} anew, without its earlier work: {error}")
            return start, []
        return await self.clone.rebased(work, start)

    async def _hand_in(self, saving: Saving, summary: str) -> Entry:
        try:
            snapshot, work = await saving.upload()
        except Unfit as error:
            return task_log.Returned(f"its work cannot be taken: {error}")
        if work:
            await self.assignment.say(task_log.Committed(work, summary))
        if snapshot.problems:
            reason = f"its work cannot be taken: {snapshot.problems[0]}"
            rest = "Mend each, or have git ignore it. All else is kept."
            return task_log.Returned(reason, "\n".join([*snapshot.problems, rest]))
        if work:
            checked = await self._check(saving.start)
            return _INTERRUPTED if self.assignment.was_interrupted else checked
        if self.task.parts:
            return task_log.Split(summary)
        return task_log.Blocked("its worker changed nothing", summary)

    async def _check(self, start: str) -> Entry:
        verdict = await self.clone.check()
        if not verdict.failure:
            return task_log.Passed(verdict.output)
        await self.clone.check_out(start)
        if (await self.clone.check()).failure:  # The lander waits until it can tell.
            return task_log.Passed(verdict.output, excused=True)
        return task_log.Returned(verdict.failure + verdict.last_words, verdict.output)


def _gave_up(outcome: Outcome) -> Entry | None:
    if outcome.success is False:
        return task_log.Blocked("its worker reported failure", outcome.text)
    if outcome.ending is Ending.ANSWERED:
        return None
    how = "failed" if outcome.ending is Ending.FAILED else "was cut off"
    return task_log.Returned(f"its worker's turn {how}", outcome.text)
