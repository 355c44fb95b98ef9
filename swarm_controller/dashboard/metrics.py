"""`/metrics`, read from the broker for each scrape, so that no value is ever stale."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from swarm_controller import AgentStatus
from swarm_controller.dashboard.board import ProjectTally, tallies
from swarm_controller.dashboard.task_access import access_of
from swarm_controller.dashboard.wiring import Swarm, Who
from swarm_wire.agent_state import TurnState
from swarm_wire.errors import SwarmError

router = APIRouter()

_LABELS = ("hive", "harness", "model", "model_source", "effort", "effort_source", "version")
_GAUGES: dict[str, tuple[str, Callable[[AgentStatus], float | None]]] = {
    "state_since_timestamp_seconds": (
        "When it entered its state.",
        lambda one: since.timestamp() if (since := one.header.since) and since.tzinfo else None,
    ),
    "mail_pending": ("Mail in its mailbox.", lambda one: one.pending),
    "dead_letters": ("Mail that it gave up on.", lambda one: one.dead_letters),
    "questions": ("Questions that wait for a person.", lambda one: _count(one.header.questions)),
    "subagents": ("Subagents that are running.", lambda one: _count(one.header.subagents)),
    "spend_today_usd": ("Since midnight, by UTC.", lambda one: one.spend_today_usd),
    "budget_usd": ("Its daily budget, if it has one.", lambda one: one.requested_budget_usd),
    "settings_pending": (
        "1 while a requested model or effort is not in effect.",
        lambda one: bool(one.not_in_effect),
    ),
}


class _Scrape(Collector):
    def __init__(self, statuses: list[AgentStatus] | None, projects: list[ProjectTally]) -> None:
        self._statuses = statuses
        self._projects = projects

    def collect(self) -> Iterator[GaugeMetricFamily]:
        up, statuses = self._statuses is not None, self._statuses or []
        yield GaugeMetricFamily("hive_swarm_broker_up", "Whether the swarm could be read.", up)
        info = _family("info", "What it runs on, and where.", *_LABELS)
        state = _family("state", "1 for the state that it is in.", "state")
        for header in (one.header for one in statuses):
            labels = (str(getattr(header, name) or "") for name in _LABELS)
            info.add_metric([header.agent, *labels], 1)
            for name in dict.fromkeys([*map(str, TurnState), header.turn_state]):
                state.add_metric([header.agent, name], name == header.turn_state)
        alerts = _family("alerts", "How many it has of that code.", "code")
        for one in statuses:
            for code, count in Counter(alert.code for alert in one.alerts).items():
                alerts.add_metric([one.header.agent, code], count)
        yield from (info, state, alerts)
        for name, (meaning, value_of) in _GAUGES.items():
            family = _family(name, meaning)
            for one in statuses:
                if (value := value_of(one)) is not None:
                    family.add_metric([one.header.agent], value)
            yield family
        if self._projects:
            yield from _of_projects(self._projects)


@router.get("/metrics", response_class=Response)
async def metrics(swarm: Swarm, who: Who) -> Response:
    """In Prometheus's text format."""
    statuses, projects = None, []
    with suppress(SwarmError):
        statuses = await swarm.status(await who.narrow(swarm, None))
        access = await access_of(swarm, who)
        projects = tallies(access.board, access.projects())
    scrape = _Scrape(statuses, projects)
    return Response(generate_latest(scrape), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _of_projects(projects: list[ProjectTally]) -> tuple[GaugeMetricFamily, ...]:
    def family(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"hive_swarm_project_{name}", meaning, labels=["project", *labels])

    tasks = family("tasks", "How many it has in that state.", "state")
    needy = family("tasks_needing_a_person", "Tasks that cannot go on without one.")
    cost = family("cost_usd", "What its tasks have cost.")
    for project in projects:
        for state, count in project.tasks.items():
            tasks.add_metric([project.name, state], count)
        needy.add_metric([project.name], project.need_a_person)
        cost.add_metric([project.name], project.usd)
    return tasks, needy, cost


def _family(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"hive_swarm_agent_{name}", meaning, labels=["agent", *labels])


def _count(reported: int | None) -> int:
    """An agent can report a number that no float holds."""
    return max(0, min(reported or 0, 2**53))
