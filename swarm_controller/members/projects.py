"""What `add-project` and `remove-project` do beside editing `swarm.toml`."""

from contextlib import suppress
from dataclasses import dataclass

from swarm_controller.landing import lease
from swarm_controller.landing.history import History
from swarm_controller.landing.mirror import Mirror
from swarm_controller.store import jetstream
from swarm_controller.store.access import Access
from swarm_controller.store.provisioning import Applied
from swarm_host.config.projects import ProjectConfig
from swarm_host.git.repository import remove_tree
from swarm_host.layout import SwarmDir
from swarm_host.locks import Locked, locked_within
from swarm_wire import project_state
from swarm_wire.client.link import Link
from swarm_wire.client.live_board import LiveBoard
from swarm_wire.errors import SwarmError
from swarm_wire.names import OPERATOR, listed
from swarm_wire.task_states import TaskState

_LANDER_STOPS_SECONDS = 30
_ENDED = (TaskState.LANDED, TaskState.CANCELLED)


@dataclass(frozen=True)
class NewProject:
    name: str
    repo: str
    base: str
    branch: str
    workers: list[str]
    reviewers: list[str]
    applied: Applied | None
    not_applied: str | None
    """Why the broker does not know of it yet. The next `up` or `apply` tells it."""


async def first_look(swarm: SwarmDir, name: str, config: ProjectConfig) -> str:
    """Returns the name of `base`. Raises `SwarmError` if the repository cannot be used."""
    await remove_tree(swarm.project(name))  # A namesake's.
    try:
        mirror = Mirror(swarm, name, config)
        await mirror.look()
    except SwarmError:
        await remove_tree(swarm.project(name))
        raise
    return mirror.base_name


async def publish_history(access: Access, name: str, config: ProjectConfig) -> None:
    """So that workers can start with no lander running. One that runs does this itself."""
    with suppress(Locked), lease.own_folder(access.swarm, name):
        async with access.connect() as link:
            mirror = Mirror(access.swarm, name, config)
            base, branch = await mirror.look()
            is_behind = branch is None or await mirror.repository.contains(base, branch)
            await History(link, mirror).publish(base if is_behind else branch or base, 0)


async def check_nothing_is_open(link: Link, name: str) -> None:
    board = await LiveBoard(link, OPERATOR).catch_up()
    tasks = (task for task in board.tasks.values() if task.project == name)
    if unended := [task.id for task in tasks if task.state not in _ENDED]:
        problem = f"{name} has tasks that have not landed: {listed(unended, 5)}"
        raise SwarmError(problem, "end them with `task cancel`")


async def erase(link: Link, swarm: SwarmDir, name: str) -> None:
    """Once its lander has let go."""
    lock, problem = swarm.project(name) / "lock", f"the lander of {name} is still running"
    async with locked_within(_LANDER_STOPS_SECONDS, lock, problem):
        request = {"filter": project_state.subject(name)}
        await jetstream.change(link, f"STREAM.PURGE.{project_state.STREAM}", request)
        await remove_tree(swarm.project(name))
