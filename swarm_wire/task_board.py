"""Makes the tasks' states of their log. Every reader gets the same, whatever an agent has written.

`refusal` says who may write what, `task_states` says where that leads, and `_note` keeps the rest.
"""

from collections import Counter
from datetime import date, datetime

from swarm_wire import task_log as log
from swarm_wire.names import OPERATOR
from swarm_wire.periods import day_of
from swarm_wire.task import Claim, Task
from swarm_wire.task_log import Entry, Project, Trouble
from swarm_wire.task_states import HELD, MAX_ROUNDS, TRANSITIONS, Move, TaskState

MAX_TASKS = 50_000
MAX_PARTS = 50
"""Below one task, at any depth. Also what an agent may add in a day, outside any task."""
MAX_DEPTH = 3
_MAX_NOTES = 5

_MOVES: dict[type[Entry], Move] = {
    log.Claimed: Move.CLAIM,
    log.Saved: Move.SAVE,
    log.Released: Move.RELEASE,
    log.Committed: Move.COMMIT,
    log.Split: Move.SPLIT,
    log.Passed: Move.PASS,
    log.Approved: Move.APPROVE,
    log.Returned: Move.SEND_BACK,
    log.Blocked: Move.BLOCK,
    log.Delayed: Move.PREPARE,
    log.Pushing: Move.PREPARE,
    log.Landed: Move.LAND,
    log.Retried: Move.RETRY,
    log.Cancelled: Move.CANCEL,
}
_OF_THE_SWARM = (log.Configured, log.Troubled, log.Forgotten)
_BY_EITHER = (log.Approved, log.Returned, log.Blocked)
_BY_A_HOLDER = (*_BY_EITHER, log.Saved, log.Released, log.Committed, log.Split, log.Passed)
_BY_THE_OPERATOR = (
    *_BY_EITHER, log.Delayed, log.Pushing, log.Landed, log.Retried, log.Budgeted, log.Cancelled,
)  # fmt: skip
_KEEPS_THE_CLAIM = (Move.CLAIM, Move.SAVE, Move.COMMIT)


class Board:
    def __init__(self) -> None:
        self.projects: dict[str, Project] = {}
        self.troubles: dict[str, Trouble] = {}
        self.tasks: dict[str, Task] = {}
        self.by_key: dict[tuple[str, str], Task] = {}
        self._by_state: dict[TaskState, dict[str, Task]] = {state: {} for state in TaskState}
        self._numbers = Counter[str]()
        self._added_freely = Counter[tuple[str, date]]()

    def in_state(self, *states: TaskState, project: str | None = None) -> list[Task]:
        """Those of one state are in the order in which they entered it."""
        found = (task for state in states for task in self._by_state[state].values())
        return [task for task in found if project in (None, task.project)]

    def next_id(self, project: str) -> str:
        return f"{project}-{self._numbers[project] + 1}"

    def reviewers_of(self, task: Task) -> frozenset[str]:
        project = self.projects.get(task.project)
        return project.reviewers - task.workers.keys() if project else frozenset()

    def may_claim(self, agent: str, task: Task) -> bool:
        if task.state is TaskState.REVIEW:
            return not task.reviewed and agent in self.reviewers_of(task)
        return task.project in self.projects and agent in self.projects[task.project].workers

    def refusal(self, author: str, task_id: str, entry: Entry, at: datetime) -> str | None:
        """Why the entry would be ignored, if it would be."""
        if isinstance(entry, _OF_THE_SWARM):
            return None if author == OPERATOR else "only the operator says that"
        if isinstance(entry, log.Added):
            return self._refusal_to_add(author, task_id, entry, at)
        if (task := self.tasks.get(task_id)) is None:
            return f"there is no task {task_id}"
        claim = Claim(author, entry.claim)
        if isinstance(entry, log.Spent):
            return None if claim in task.costs else f"{author} has made no such claim"
        if isinstance(entry, log.Claimed):
            if not self.may_claim(author, task) or claim in task.costs:
                return f"{author} may not claim {task_id}"
        elif author == OPERATOR:
            if not isinstance(entry, _BY_THE_OPERATOR):
                return "only a task's holder says that"
            if isinstance(entry, _BY_EITHER) and task.state in HELD:
                return f"{task_id} is {task.state}"
        elif claim != task.claim or not isinstance(entry, _BY_A_HOLDER):
            return f"{author} does not hold {task_id}"
        move = self._move_of(author, task, entry)
        if move and (task.state, move) not in TRANSITIONS:
            return f"{task_id} is {task.state}"
        return f"{task_id} has no parts" if move is Move.SPLIT and not task.parts else None

    def apply(self, author: str, task_id: str, entry: Entry, at: datetime, position: int) -> bool:
        """Returns whether it counts."""
        if self.refusal(author, task_id, entry, at):
            return False
        match entry:
            case log.Configured(projects):
                self._configure(projects, at)
            case log.Troubled(project, None):
                self.troubles.pop(project, None)
            case log.Troubled(project, Trouble() as trouble):
                self.troubles[project] = trouble
            case log.Forgotten(tasks):
                for one in tasks:
                    self._forget(one)
            case log.Added():
                self._add(author, task_id, entry, at, position)
            case _:
                task = self.tasks[task_id]
                move = self._move_of(author, task, entry)
                _charge(task, Claim(author, entry.claim), entry)
                _note(task, author, entry, position)
                if move:
                    self._make(task, move, at)
        return True

    def _configure(self, projects: dict[str, Project], at: datetime) -> None:
        self.projects = projects
        self.troubles = {name: one for name, one in self.troubles.items() if name in projects}
        for task in self.in_state(*HELD, TaskState.REVIEW):
            if task.claim and not self.may_claim(task.claim.agent, task):
                self._make(task, Move.RELEASE, at)

    def _move_of(self, author: str, task: Task, entry: Entry) -> Move | None:
        move, project = _MOVES.get(type(entry)), self.projects.get(task.project)
        if move is Move.SEND_BACK and task.rounds + 1 >= MAX_ROUNDS:
            return Move.GIVE_UP
        if move is Move.APPROVE and author != OPERATOR and (not project or project.approve):
            return Move.ENDORSE
        return move

    def _make(self, task: Task, move: Move, at: datetime) -> None:
        """And then each move that follows from it."""
        may_still_save = move is Move.CANCEL and task.state is TaskState.WORKING
        del self._by_state[task.state][task.id]
        task.state, task.changed_at = TRANSITIONS[task.state, move], at
        self._by_state[task.state][task.id] = task
        if move not in _KEEPS_THE_CLAIM and not may_still_save:
            task.claim = None
        if task.state is not TaskState.LANDING:
            task.delay = None
        if move is Move.PASS and (project := self.projects.get(task.project)):
            task.reviewed = not project.needs_review
            if task.reviewed and not project.approve:
                self._make(task, Move.APPROVE, at)
        elif task.state in (TaskState.WAITING, TaskState.LANDED, TaskState.CANCELLED):
            above = (one for each in task.lineage() for one in (each, *each.dependents))
            for one in (*task.parts, *above):
                self._go_on_if_free(one, at)

    def _go_on_if_free(self, task: Task, at: datetime) -> None:
        if task.state is not TaskState.WAITING or task.waits_for():
            return
        if not task.is_split:
            self._make(task, Move.UNBLOCK, at)
        elif any(part.state is TaskState.LANDED for part in task.parts):
            self._make(task, Move.COMPLETE, at)

    def _refusal_to_add(
        self, author: str, task_id: str, entry: log.Added, at: datetime
    ) -> str | None:
        if entry.project not in self.projects:
            return f"there is no project {entry.project[:80]!r}"
        if not log.ID.fullmatch(task_id):
            return f"{task_id[:80]!r} cannot be an id"
        if task_id in self.tasks or (entry.project, entry.key) in self.by_key:
            return f"{task_id} has been added already"
        if author == OPERATOR:
            return "only a task's worker adds parts" if entry.parent else None
        if not self.projects[entry.project].has(author):
            return f"{author} is no member of {entry.project}"
        if entry.parent is None:
            is_over = self._added_freely[author, day_of(at)] >= MAX_PARTS
            return f"an agent may add {MAX_PARTS} tasks a day" if is_over else None
        return self._refusal_of_a_part(Claim(author, entry.claim), entry.parent, entry)

    def _refusal_of_a_part(self, claim: Claim, parent_id: str, entry: log.Added) -> str | None:
        parent = self.tasks.get(parent_id)
        if not (parent and parent.claim == claim and parent.state is TaskState.WORKING):
            return f"{claim.agent} is not the worker of {parent_id[:80]}"
        *_, root = lineage = list(parent.lineage())
        if entry.project != parent.project:
            return f"a part of {parent.id} belongs to {parent.project}"
        if len(lineage) > MAX_DEPTH:
            return f"parts go {MAX_DEPTH} deep at most"
        if sum(1 for _ in root.family()) > MAX_PARTS:
            return f"{root.id} has {MAX_PARTS} parts already"
        # Any other task might be waiting for the parent, and so for this one.
        if not set(entry.after) <= {part.id for part in parent.parts}:
            return f"a part can come only after other parts of {parent.id}"
        return None

    def _add(
        self, author: str, task_id: str, entry: log.Added, at: datetime, position: int
    ) -> None:
        task = Task(task_id, entry.project, entry.title, entry.body, author, at, position, at)
        task.key, task.budget_usd = entry.key, entry.budget_usd
        # Its writer has seen them all, so one that is missing has been forgotten since.
        task.after = [self.tasks[one] for one in dict.fromkeys(entry.after) if one in self.tasks]
        for earlier in task.after:
            earlier.dependents.append(task)
        if entry.parent:
            task.parent = self.tasks[entry.parent]
            task.parent.parts.append(task)
        elif author != OPERATOR:
            self._added_freely[author, day_of(at)] += 1
        stem, _, number = task_id.rpartition("-")
        if number.isdigit() and len(number) < 10:
            self._numbers[stem] = max(self._numbers[stem], int(number))
        if entry.key:
            self.by_key[entry.project, entry.key] = task
        self.tasks[task_id] = self._by_state[task.state][task_id] = task
        self._go_on_if_free(task, at)

    def _forget(self, task_id: str) -> None:
        if task := self.tasks.pop(task_id, None):
            del self._by_state[task.state][task_id]
            self.by_key.pop((task.project, task.key or ""), None)
            for later in task.dependents:
                later.after.remove(task)
            for earlier in task.after:
                earlier.dependents.remove(task)


def _charge(task: Task, claim: Claim, entry: Entry) -> None:
    if claim.agent != OPERATOR:
        before = task.costs.get(claim, 0)
        task.costs[claim] = max(before, entry.usd)
        more = task.costs[claim] - before
        task.usd = round(task.usd + more, 9)
        for one in task.lineage():
            one.usd_with_parts = round(one.usd_with_parts + more, 9)


def _note(task: Task, author: str, entry: Entry, position: int) -> None:
    """Before its state changes."""
    if isinstance(entry, (log.Passed, *_BY_EITHER)):
        task.setbacks = 0
    match entry:
        case log.Released(reason, setback=True):
            task.setbacks, task.reason = task.setbacks + 1, reason
        case log.Claimed():
            task.setbacks += task.claim is not None
            task.claim = Claim(author, entry.claim)
            if task.state in (TaskState.READY, *HELD):
                task.workers.pop(author, None)
                task.workers[author] = None
        case log.Saved(work):
            task.work = work
        case log.Committed(work, summary):
            task.work, task.summary, task.reason, task.reviewed = work, summary, "", False
        case log.Split(summary):
            task.is_split, task.work, task.summary, task.reason = True, None, summary, ""
        case log.Approved():
            task.reviewed = True
        case log.Returned(reason, detail):
            task.rounds, task.reason = task.rounds + 1, reason
            task.cause = f"{reason}\n\n{detail}".strip()
        case log.Blocked(reason):
            task.reason = reason
        case log.Delayed(trouble):
            task.delay = trouble
        case log.Pushing(commit):
            task.pushed.append(commit)
        case log.Landed(commit):
            task.commit, task.work, task.pushed = commit, None, []
            task.reason = task.cause = ""
        case log.Retried(note):
            _retry(task, note, position)
        case log.Budgeted(budget_usd):
            task.budget_usd = budget_usd


def _retry(task: Task, note: str, position: int) -> None:
    if note:
        asked = f" ({task.reason})" * bool(task.reason)
        task.notes = [*task.notes, f"It had stopped{asked}. The operator says: {note}"][
            -_MAX_NOTES:
        ]
    task.rounds, task.reason, task.position = 0, "", position
    task.is_split &= any(part.state is not TaskState.CANCELLED for part in task.parts)
    for earlier in [one for one in task.after if one.state is TaskState.CANCELLED]:
        task.after.remove(earlier)
        earlier.dependents.remove(task)
