"""Which tasks a caller may reach.

Any member of a project may come to work on any of its tasks. So a token that is limited to some
agents reaches a project only while it reaches every member.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException

from swarm_controller.dashboard.wiring import Swarm, Who
from swarm_controller.views.tasks import UnknownTask, find, project_named
from swarm_wire.names import parse_name
from swarm_wire.task import Task
from swarm_wire.task_board import Board


@dataclass(frozen=True)
class TaskAccess:
    board: Board
    agents: frozenset[str] | None = None
    """None for all."""

    def reaches(self, project: str) -> bool:
        if self.agents is None:
            return True
        found = self.board.projects.get(project)
        members = found.workers | found.reviewers | found.leads if found else frozenset()
        return bool(members) and members <= self.agents

    def projects(self) -> list[str]:
        """With those that were removed, and have left tasks."""
        names = {*self.board.projects, *(task.project for task in self.board.tasks.values())}
        return sorted(filter(self.reaches, names))

    def project(self, typed: str) -> str:
        if not self.reaches(name := parse_name(typed, "project")):
            raise _out_of_reach(name)
        return name if name in self.projects() else project_named(self.board, name)

    def tasks(self, project: str | None = None) -> list[Task]:
        """Oldest first."""
        wanted = set(self.projects()) if project is None else {self.project(project)}
        return [task for task in self.board.tasks.values() if task.project in wanted]

    def task(self, typed: str) -> Task:
        try:
            if self.reaches((task := find(self.board, typed)).project):
                return task
        except UnknownTask:
            if self.agents is None:
                raise
        raise _out_of_reach(typed)

    def may_wait_for(self, ids: Iterable[str]) -> None:
        """Raises unless a new task may come after those."""
        for one in ids if self.agents is not None else ():
            self.task(one)


def _out_of_reach(typed: str) -> HTTPException:
    """Whether there is such a task or project is not for it to know."""
    return HTTPException(403, f"this token cannot reach {typed[:80]}")


async def access_of(swarm: Swarm, who: Who) -> TaskAccess:
    board = await swarm.tasks.board()
    if who.token.agents is None:
        return TaskAccess(board)
    members = (await swarm.directory()).agents
    return TaskAccess(
        board, frozenset(name for name, one in members.items() if who.may_reach(name, one))
    )


Access = Annotated[TaskAccess, Depends(access_of)]


async def _one_task(access: Access, task: str) -> str:
    return access.task(task).id


OneTask = Annotated[str, Depends(_one_task)]
"""The id of one that the caller may reach."""
