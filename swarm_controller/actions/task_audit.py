"""What the audit log says of the operator's entries in the log of tasks."""

from swarm_controller.store import audit
from swarm_wire import task_log
from swarm_wire.client.link import Link
from swarm_wire.task import Task
from swarm_wire.task_log import Entry
from swarm_wire.task_states import MAX_ROUNDS, TRANSITIONS, Move


async def record(link: Link, task: Task, entry: Entry) -> None:
    """For an entry that the board would take."""
    verb, before, after = _change(task, entry)
    agents, about = [task.worker] if task.worker else [], f"task {task.id}"
    await audit.record(link, f"task {verb}", agents, about=about, before=before, after=after)


def _change(task: Task, entry: Entry) -> tuple[str, audit.Fields, audit.Fields]:
    said: audit.Fields = {}
    match entry:
        case task_log.Budgeted():
            return "set-budget", {"budget_usd": task.budget_usd}, {"budget_usd": entry.budget_usd}
        case task_log.Approved():
            verb, move, said = "approve", Move.APPROVE, {"work": task.work and task.work.commit}
        case task_log.Returned():
            is_the_last = task.rounds + 1 >= MAX_ROUNDS
            verb, move = "reject", Move.GIVE_UP if is_the_last else Move.SEND_BACK
            said = {"reason": entry.reason}
        case task_log.Retried():
            verb, move, said = "retry", Move.RETRY, {"note": entry.note} if entry.note else {}
        case _:
            verb, move = "cancel", Move.CANCEL
    return verb, {"state": task.state}, {"state": TRANSITIONS.get((task.state, move)), **said}
