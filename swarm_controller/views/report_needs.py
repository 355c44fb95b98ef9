"""All that needs the operator, each cause once, with the commands for it.

A command is made here, of names and ids that have been checked. None is taken from an alert's mend,
which an agent may have written.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from swarm_controller.views.questions import OpenQuestion, find_questions
from swarm_controller.views.status import AgentStatus
from swarm_controller.views.tasks import alert_of
from swarm_wire.agent_progress import QuestionKind
from swarm_wire.agent_state import TurnState
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.link import Link
from swarm_wire.client.projects import has_a_lander, read_tip
from swarm_wire.names import listed
from swarm_wire.task import Task
from swarm_wire.task_board import Board
from swarm_wire.task_states import HELD, OPEN, TaskState

QUESTION, NOBODY_WORKS, NO_LANDER = "question", "nobody_works", "no_lander"

_MOST_NAMED = 3
_PLAIN_ID = re.compile(r"[a-z0-9:_-]{1,100}")
_FOR_AGENTS: dict[str, str] = {
    AlertCode.BUDGET_SPENT: "set-budget {} USD",
    AlertCode.BUDGET_LOW: "set-budget {} USD",
    AlertCode.ALLOWANCE_USED: "serve",
    AlertCode.DEAD_LETTERS: "dead-letters list {}",
    AlertCode.HOP_LIMIT: "resume {}",
    AlertCode.MAIL_LOST: "logs {}",
    AlertCode.MAILBOX_SHUT: "apply",
}
"""For any other alert it is `status`, which shows the mend."""


@dataclass(frozen=True)
class Need:
    code: str
    """An alert's code, or `question`, `nobody_works` or `no_lander`."""
    text: str
    mend: str
    commands: list[str]
    """Lines for a shell. One that has `USD` or `''` is refused until that is filled in."""
    project: str | None = None
    tasks: list[str] = field(default_factory=list)
    """Those that it stops."""
    waiting: int = 0
    """How many more wait for those."""
    agents: list[str] = field(default_factory=list)


async def find_needs(link: Link, board: Board, statuses: list[AgentStatus]) -> list[Need]:
    """Questions come first, since they expire, and then what holds up the most."""
    states = {one.header.agent: one.header.turn_state for one in statuses}
    questions = await find_questions(link, list(states))
    landers = {name: await has_a_lander(link, name) for name in board.projects}
    tips = {name: bool(await read_tip(link, name)) for name in board.projects}

    of_tasks, unhindered = _of_tasks(board)
    for name, tasks in unhindered.items():
        of_tasks += _of_absent_agents(board, name, tasks, states)
        if not landers.get(name, True):
            of_tasks += _of_the_absent_lander(name, tasks, has_a_tip=tips[name])
    return [*map(_of_a_question, questions), *_by_weight(board, of_tasks), *_of_agents(statuses)]


def _typed(*commands: str) -> list[str]:
    return [f"swarm-controller {one}" for one in commands]


def _of_a_question(one: OpenQuestion) -> Need:
    question = one.question
    asks = "asks" if question.kind == QuestionKind.QUESTION else "asks permission"
    answer = [f"answer {question.id} ''"] if _PLAIN_ID.fullmatch(question.id) else []
    commands = _typed(f"questions {one.agent}", *answer)
    text = f"{one.agent} {asks}: {question.text}"
    return Need(QUESTION, text, "read all of it, and answer", commands, agents=[one.agent])


def _of_tasks(board: Board) -> tuple[list[Need], dict[str, list[Task]]]:
    """With each project's open tasks that have no alert."""
    needs: dict[str, Need] = {}
    unhindered = defaultdict[str, list[Task]](list)
    for task in board.in_state(TaskState.BLOCKED, TaskState.FAILED, *OPEN):
        if (alert := alert_of(board, task)) is None:
            unhindered[task.project].append(task)
            continue
        need = Need(alert.code, alert.text, alert.mend, _for_a_task(task, alert), task.project)
        needs.setdefault(alert.text, need).tasks.append(task.id)
    for name in board.troubles.keys() & board.projects.keys():
        trouble = board.troubles[name]
        text = f"{name}: {trouble.text}"
        need = Need(AlertCode.PROJECT_TROUBLE, text, trouble.mend, _typed("doctor"), name)
        needs.setdefault(text, need)
    return list(needs.values()), unhindered


def _for_a_task(task: Task, alert: Alert) -> list[str]:
    if alert.code == AlertCode.TASK_APPROVAL:
        return _typed(f"task diff {task.id}", f"task approve {task.id}")
    if alert.code in (AlertCode.TASK_BLOCKED, AlertCode.TASK_FAILED):
        budget = " --budget USD" if task.over_budget() else ""
        return _typed(f"task show {task.id}", f"task retry {task.id}{budget}")
    return _typed(f"task show {task.id}")


def _of_absent_agents(
    board: Board, name: str, tasks: list[Task], states: Mapping[str, str]
) -> Iterator[Need]:
    """Neither a pause nor a clean stop is an alert, and yet either can halt a whole backlog."""
    if (project := board.projects.get(name)) is None:
        return
    absent = (TurnState.OFFLINE, TurnState.PAUSED)
    present = {agent for agent, state in states.items() if state not in absent}
    to_work = [one for one in tasks if one.state in (TaskState.READY, *HELD)]
    to_review = [one for one in tasks if one.state is TaskState.REVIEW]
    unreviewed = [one for one in to_review if present.isdisjoint(board.reviewers_of(one))]
    for role, members, stuck in (
        ("worker", project.workers, to_work if present.isdisjoint(project.workers) else []),
        ("reviewer", project.reviewers - present, unreviewed),
    ):
        if not (stuck and members):
            continue
        text = f"{name}: {len(stuck)} task(s) wait for a {role}, and none is running"
        if paused := sorted(one for one in members if states.get(one) == TurnState.PAUSED):
            mend = f"paused: {listed(paused, _MOST_NAMED)}"
            commands = _typed(f"resume {','.join(paused[:_MOST_NAMED])}")
        else:
            mend = "start them with `up`, or each on its hive"
            commands = [f"hive-agent run {' '.join(sorted(members)[:_MOST_NAMED])}"]
        ids = [one.id for one in stuck]
        yield Need(NOBODY_WORKS, text, mend, commands, name, ids, agents=sorted(members))


def _of_the_absent_lander(name: str, tasks: list[Task], *, has_a_tip: bool) -> Iterator[Need]:
    """No task starts until a lander has read the repository once."""
    state, verb = (TaskState.LANDING, "land") if has_a_tip else (TaskState.READY, "start")
    if ids := [one.id for one in tasks if one.state is state]:
        text = f"{name}: {len(ids)} task(s) wait to {verb}, and no `up` or `serve` has the project"
        yield Need(NO_LANDER, text, "run one where its swarm.toml is", _typed("serve"), name, ids)


def _by_weight(board: Board, needs: list[Need]) -> list[Need]:
    waiting_for = defaultdict[str, list[str]](list)
    for task in board.in_state(TaskState.WAITING):
        for earlier in task.waits_for():
            waiting_for[earlier.id].append(task.id)

    def count_behind(ids: list[str]) -> int:
        found, known = list(ids), set(ids)
        for one in found:  # It grows.
            found += (new := set(waiting_for.get(one, ())) - known)
            known |= new
        return len(known) - len(ids)

    counted = [replace(need, waiting=count_behind(need.tasks)) for need in needs]
    return sorted(counted, key=lambda need: -len(need.tasks) - need.waiting)


def _of_agents(statuses: list[AgentStatus]) -> Iterator[Need]:
    alike = defaultdict[tuple[str, str], dict[str, str]](dict)
    for status in statuses:
        for alert in replace(status, task_alerts=()).alerts:
            alike[alert.code, alert.text][status.header.agent] = alert.mend
    pooled = {one.header.agent for one in statuses if one.shared_budgets}
    for (code, text), mends in alike.items():
        agents = sorted(mends)
        command = _FOR_AGENTS.get(code, "status {}").format(",".join(agents))
        commands = _typed(command if len(agents) <= _MOST_NAMED else "doctor")
        if code in (AlertCode.BUDGET_SPENT, AlertCode.BUDGET_LOW) and pooled & mends.keys():
            commands = _typed("budgets")  # Their own may not be the one that binds.
        if code == AlertCode.OFFLINE and len(agents) <= _MOST_NAMED:
            commands = [f"hive-agent run {' '.join(agents)}"]
        named = f"{listed(agents, _MOST_NAMED)}: {text}"
        yield Need(code, named, mends[agents[0]], commands, agents=agents)
