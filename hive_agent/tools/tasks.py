"""`task` and `review`."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from hive_agent.core.toolbox import Arguments, Call, Definition, ToolError
from hive_agent.state.settings import LiveSettings
from hive_agent.tasks import reviewing
from hive_agent.tasks.assignment import Assignment
from swarm_wire import task_log
from swarm_wire.agent_mail import Origin
from swarm_wire.client.live_board import EntryRefused, LiveBoard
from swarm_wire.errors import MailCode, SwarmError
from swarm_wire.names import listed
from swarm_wire.task import Task
from swarm_wire.task_board import Board
from swarm_wire.task_log import MAX_AFTER, MAX_BODY_CHARS, MAX_DETAIL_CHARS, MAX_TITLE_CHARS, Entry
from swarm_wire.task_states import TaskState

_TASK = """\
The swarm's tasks. Each is done by one worker in a fresh clone, is checked, and lands as a commit. \
add: give a `title`, and a `body` with all its worker must know. `after` has the ids that must \
land first. While you work on a task, the new one is a part of that, and spends from its budget. \
list: the tasks of a `project`. show: the one with that `id`. block: say by `reason` what the task \
that you work on needs from a person, and then end your turn."""

_REVIEW = """\
Give your `verdict` on the task that you review, and then end your turn. To reject it, say in \
`notes` what must change."""

_MOST_LISTED = 200
_BAD = MailCode.INVALID_ARGUMENTS


class TaskArguments(Arguments):
    action: Literal["add", "list", "show", "block"]
    project: str | None = None
    title: Annotated[str, Meta(max_length=MAX_TITLE_CHARS)] = ""
    body: Annotated[str, Meta(max_length=MAX_BODY_CHARS)] = ""
    after: Annotated[list[str], Meta(max_length=MAX_AFTER)] | None = None
    id: str = ""
    reason: Annotated[str, Meta(max_length=MAX_DETAIL_CHARS)] = ""


class ReviewArguments(Arguments):
    verdict: Literal["approve", "reject"]
    notes: Annotated[str, Meta(max_length=MAX_DETAIL_CHARS)] = ""


@dataclass
class TaskTool:
    definition: ClassVar = Definition("task", _TASK, TaskArguments)

    agent: str
    settings: LiveSettings
    live: LiveBoard
    current: Callable[[], Assignment | None]

    async def call(self, arguments: TaskArguments, call: Call) -> object:
        if call.chain.origin is Origin.GUEST:
            raise ToolError(MailCode.FORBIDDEN, "Work for a guest cannot reach the tasks.")
        if not self.settings.control.in_a_project:
            raise ToolError(MailCode.FORBIDDEN, "The operator has put you in no project.")
        if arguments.action == "block":
            return self._block(arguments.reason.strip())
        try:
            board = await self.live.catch_up()
            if arguments.action == "show":
                return _in_full(self._find(board, arguments.id))
            project = self._project(board, arguments.project)
            if arguments.action == "list":
                return _listing(board, project)
            return _in_brief(await self._add(project, arguments, call))
        except EntryRefused as error:
            raise ToolError(MailCode.FORBIDDEN, f"It was not added: {error}.") from None
        except SwarmError as error:
            raise ToolError(MailCode.UNAVAILABLE, f"{error}. Try again.") from None

    def _block(self, reason: str) -> object:
        if (assignment := self.current()) is None or not reason:
            raise ToolError(_BAD, "Only a task that you hold can be blocked, and with a reason.")
        gist = reason.partition("\n")[0][:200]
        assignment.conclusion = task_log.Blocked(f"{self.agent} says: {gist}", reason)
        return {"blocked": assignment.id}

    async def _add(self, project: str, arguments: TaskArguments, call: Call) -> Task:
        if not (title := " ".join(arguments.title.split())):
            raise ToolError(_BAD, "The title is blank. Give one.")
        if not self.settings.control.mail:
            raise ToolError(MailCode.DISABLED, "The operator has turned your mail off.")
        held = self.current()
        parent, claim = (held.id, held.claim.token) if held else (None, "")
        # A turn that runs again adds nothing twice.
        key = hashlib.sha256(ascii((parent or call.caller.mail or call.id, title)).encode())

        def added(board: Board) -> tuple[str, Entry] | None:
            if (project, key.hexdigest()) in board.by_key:
                return None
            after = tuple(self._find(board, one).id for one in arguments.after or ())
            return board.next_id(project), task_log.Added(
                project, title, arguments.body, after, None, parent, key.hexdigest(), claim=claim
            )

        await self.live.decide(added)
        return self.live.board.by_key[project, key.hexdigest()]

    def _project(self, board: Board, named: str | None) -> str:
        own = [name for name, project in board.projects.items() if project.has(self.agent)]
        held = self.current()
        implied = held.task.project if held and held.task else own[0] if len(own) == 1 else None
        if (project := named or implied) is None or project not in own:
            raise ToolError(_BAD, f"Name one of your projects: {listed(own)}.")
        return project

    def _find(self, board: Board, task_id: str) -> Task:
        task = board.tasks.get(task_id)
        project = task and board.projects.get(task.project)
        if not (task and project and project.has(self.agent)):
            raise ToolError(_BAD, f"You have no task {task_id[:80]!r}. The action list shows them.")
        return task


@dataclass
class Review:
    definition: ClassVar = Definition("review", _REVIEW, ReviewArguments)

    current: Callable[[], Assignment | None]

    async def call(self, arguments: ReviewArguments, call: Call) -> object:
        if (assignment := self.current()) is None or not assignment.is_review:
            raise ToolError(MailCode.FORBIDDEN, "You are not reviewing a task.")
        approves = arguments.verdict == "approve"
        if not (approves or arguments.notes.strip()):
            raise ToolError(_BAD, "Say in `notes` what must change.")
        assignment.conclusion = reviewing.verdict(
            assignment.agent, arguments.notes, approves=approves
        )
        return {"verdict": arguments.verdict}


def _listing(board: Board, project: str) -> dict[str, object]:
    """Those that have landed come last, and so are the first to be left out."""
    tasks = [task for task in board.tasks.values() if task.project == project]
    tasks.sort(key=lambda task: task.state is TaskState.LANDED)
    return {"tasks": list(map(_in_brief, tasks[:_MOST_LISTED])), "count": len(tasks)}


def _in_brief(task: Task) -> dict[str, object]:
    return {"id": task.id, "title": task.title, "state": task.state}


def _in_full(task: Task) -> dict[str, object]:
    texts = {"body": task.body, "reason": task.reason, "summary": task.summary}
    links = {"after": [one.id for one in task.after], "parts": [one.id for one in task.parts]}
    return {**_in_brief(task), **texts, **links, "usd": task.usd_with_parts, "commit": task.commit}
