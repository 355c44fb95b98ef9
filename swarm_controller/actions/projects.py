"""Tells the agents of the projects in `swarm.toml`."""

from collections.abc import Mapping
from contextlib import suppress

from swarm_controller.store import control_keys, counting, jetstream, mailboxes
from swarm_wire import task_log
from swarm_wire.client.link import Link
from swarm_wire.client.live_board import LiveBoard
from swarm_wire.errors import Undecodable
from swarm_wire.names import OPERATOR
from swarm_wire.task_board import Board
from swarm_wire.task_log import Entry, Project


async def announce(link: Link, projects: Mapping[str, Project], agents: list[str]) -> None:
    """A swarm that has never had a project pays one request for this."""
    live = LiveBoard(link, OPERATOR)
    if not (projects or await jetstream.last(link, task_log.STREAM, task_log.subject("*"))):
        return

    def configured(board: Board) -> tuple[str, Entry] | None:
        entry = task_log.Configured(dict(projects))
        return None if board.projects == projects else (task_log.SWARM, entry)

    async def tell(agent: str) -> None:
        is_in = any(project.has(agent) for project in projects.values())
        with suppress(Undecodable):  # Its header says so.
            if (await mailboxes.read_control(link, agent)).in_a_project != is_in:
                await control_keys.keep_books(
                    link, agent, lambda _: {"in_a_project": is_in or None}
                )

    await live.decide(configured)
    await counting.for_each("telling agents of projects", tell, agents)
