"""A reviewer's part: clone the work, show its diff, and get a verdict."""

from hive_agent.core import task_prompts
from hive_agent.harness.protocol import Ending, Outcome
from hive_agent.tasks.assignment import Assignment
from hive_agent.tasks.clone import Clone
from hive_agent.tasks.turns import Turns
from hive_agent.tasks.working import unfinished
from swarm_host.git.vetting import Unfit
from swarm_wire import task_log
from swarm_wire.client.chunks import ChunkMissing
from swarm_wire.names import OPERATOR
from swarm_wire.task import Task
from swarm_wire.task_log import Entry

_MAX_DIFF_BYTES = 100_000


def verdict(reviewer: str, notes: str, *, approves: bool) -> Entry:
    if approves:
        return task_log.Approved(notes)
    gist = notes.strip().partition("\n")[0][:200]
    return task_log.Returned(f"{reviewer} rejected it: {gist}".rstrip(": "), notes)


async def review(task: Task, assignment: Assignment, clone: Clone, turns: Turns) -> Entry:
    work = task.work
    assert work is not None
    await assignment.patiently(clone.fetch)
    try:
        await assignment.patiently(lambda: clone.fetch_work(work))
    except (Unfit, ChunkMissing) as error:
        return task_log.Returned(f"its work cannot be taken: {error}")
    diff, is_cut = await clone.diff(work, _MAX_DIFF_BYTES)
    await clone.check_out(work.commit)
    await clone.set_up()

    outcome = await turns.run(
        task.added_by,
        task_prompts.body(task),
        task_prompts.for_the_reviewer(task),
        task_prompts.change(task, diff, is_cut=is_cut),
    )
    if turns.has_a_model and outcome.ending is Ending.ANSWERED and not assignment.conclusion:
        outcome = await turns.run(OPERATOR, "", task_prompts.NO_VERDICT)
    if end := assignment.conclusion or unfinished(outcome, assignment):
        return end
    if turns.has_a_model:
        return task_log.Blocked(f"{assignment.agent} gave no verdict", outcome.text)
    return _of_a_command(assignment.agent, outcome)


def _of_a_command(reviewer: str, outcome: Outcome) -> Entry:
    says_no = outcome.text.strip().lower().startswith("reject")
    return verdict(
        reviewer, outcome.text, approves=outcome.ending is Ending.ANSWERED and not says_no
    )
