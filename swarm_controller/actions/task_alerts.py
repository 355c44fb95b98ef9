"""Stores what the board says needs a person, where `status` and the notifier find it."""

import asyncio
from contextlib import suppress

import anyio

from swarm_controller.store import buckets, project_alerts
from swarm_controller.views.tasks import alert_of
from swarm_wire import agent_control
from swarm_wire.alerts import MAX_TEXT_CHARS, Alert, AlertCode
from swarm_wire.client.link import Link
from swarm_wire.client.live_board import LiveBoard
from swarm_wire.client.streams import store
from swarm_wire.codec import encode
from swarm_wire.errors import SwarmError
from swarm_wire.project_state import ProjectAlerts
from swarm_wire.task_board import Board
from swarm_wire.task_states import TaskState

_MOST_OF_A_PROJECT = 100
_GATHER_SECONDS = 0.2
_AGAIN_SECONDS = 30
_MAY_NEED_A_PERSON = [
    one for one in TaskState if one not in (TaskState.LANDED, TaskState.CANCELLED)
]


def by_agent(board: Board, name: str) -> dict[str, list[Alert]]:
    """Each shows on its task's worker while that is a member, and else on the project's first."""
    project, shown = board.projects[name], dict[tuple[str, str], tuple[str | None, Alert]]()
    for task in board.in_state(*_MAY_NEED_A_PERSON, project=name):
        if alert := alert_of(board, task):
            shown.setdefault((alert.code, alert.text), (task.worker, alert))
    trouble = board.troubles.get(name)
    if trouble and not any(text == f"{name}: {trouble.text}" for _, text in shown):
        alert = Alert(AlertCode.PROJECT_TROUBLE, f"{name}: {trouble.text}", trouble.mend)
        shown = {(alert.code, alert.text): (None, alert)} | shown
    alerts = list(shown.values())
    if (more := len(alerts) - _MOST_OF_A_PROJECT) > 0:
        text = f"{more} more tasks of {name} need you"
        rest = Alert(AlertCode.TASK_BLOCKED, text, f"see `swarm-controller task list {name}`")
        alerts[_MOST_OF_A_PROJECT:] = [(None, rest)]
    first = min(project.workers or project.reviewers or project.leads, default=None)
    found: dict[str, list[Alert]] = {}
    for worker, alert in alerts:
        if agent := worker if worker and project.has(worker) else first:
            fitted = Alert(alert.code, alert.text[:MAX_TEXT_CHARS], alert.mend)
            found.setdefault(agent, []).append(fitted)
    return found


async def publish(link: Link, board: Board) -> None:
    for name, wanted in [(name, by_agent(board, name)) for name in board.projects]:
        stored = await project_alerts.read(link, [name])
        if stored != wanted:
            await store(link, project_alerts.subject(name), encode(ProjectAlerts(wanted)), {})
            for agent in (one for one in {*stored, *wanted} if stored.get(one) != wanted.get(one)):
                await buckets.signal(link, agent_control.BUCKET, agent, 0)  # For the live views.


async def publish_forever(link: Link, live: LiveBoard, changed: asyncio.Event) -> None:
    while True:
        with anyio.move_on_after(_AGAIN_SECONDS):
            await changed.wait()
        changed.clear()
        with suppress(SwarmError):
            await publish(link, await live.catch_up())
        await anyio.sleep(_GATHER_SECONDS)
