"""The alerts about tasks, as they were last stored for `status`."""

from collections.abc import Iterable
from contextlib import suppress

from swarm_controller.store import jetstream
from swarm_wire import project_state
from swarm_wire.alerts import Alert
from swarm_wire.client.link import Link
from swarm_wire.codec import decode
from swarm_wire.errors import Undecodable
from swarm_wire.project_state import ProjectAlerts


def subject(project: str) -> str:
    return project_state.subject(project, project_state.ALERTS)


async def read(link: Link, projects: Iterable[str]) -> dict[str, list[Alert]]:
    """By agent."""
    found: dict[str, list[Alert]] = {}
    for project in projects:
        if stored := await jetstream.last(link, project_state.STREAM, subject(project)):
            with suppress(Undecodable):
                for agent, alerts in decode(stored.data, ProjectAlerts).by_agent.items():
                    found.setdefault(agent, []).extend(alerts)
    return found
