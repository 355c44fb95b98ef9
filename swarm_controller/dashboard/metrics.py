"""`/metrics`, read from the broker for each scrape, so that no value is ever stale."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from swarm_controller import AgentStatus, Budget
from swarm_controller.dashboard.board import ProjectTally, tallies
from swarm_controller.dashboard.task_access import access_of
from swarm_controller.dashboard.wiring import Swarm, Who
from swarm_wire.agent_state import TurnState
from swarm_wire.errors import SwarmError
from swarm_wire.swarm_rollouts import Rollout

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
    "spend_today_usd": (
        "Since midnight, in the swarm's time zone.",
        lambda one: one.spend_today_usd,
    ),
    "budget_usd": ("Its daily budget, if it has one.", lambda one: one.requested_budget_usd),
    "settings_pending": (
        "1 while a requested model or effort is not in effect.",
        lambda one: bool(one.not_in_effect),
    ),
}
_POOL_GAUGES: dict[str, tuple[str, Callable[[Budget], float | None]]] = {
    "budget_usd": ("The size of a shared budget.", lambda one: one.usd),
    "used_usd": ("What is spent of it.", lambda one: one.used_usd),
    "runs_out_timestamp_seconds": (
        "When it will be spent at this rate, if that is before it starts again.",
        lambda one: one.runs_out_at.timestamp() if one.runs_out_at else None,
    ),
}


class _Scrape(Collector):
    def __init__(self, statuses: list[AgentStatus] | None, more: list[GaugeMetricFamily]) -> None:
        self._statuses = statuses
        self._more = more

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
        yield from (family for family in self._more if family.samples)


@router.get("/metrics", response_class=Response)
async def metrics(swarm: Swarm, who: Who) -> Response:
    """In Prometheus's text format."""
    statuses, more = None, list[GaugeMetricFamily]()
    with suppress(SwarmError):
        statuses = await swarm.status(await who.narrow(swarm, None))
        access = await access_of(swarm, who)
        more += _of_projects(tallies(access.board, access.projects()))
        if who.token.agents is None:
            more += _of_pools(await swarm.budgets.shared())
            more += _of_rollouts(await swarm.rollouts.list())
    scrape = _Scrape(statuses, more)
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


def _of_pools(pools: list[Budget]) -> Iterator[GaugeMetricFamily]:
    for name, (meaning, value_of) in _POOL_GAUGES.items():
        family = GaugeMetricFamily(f"hive_swarm_pool_{name}", meaning, labels=["pool", "per"])
        for pool in pools:
            if (value := value_of(pool)) is not None:
                family.add_metric([pool.name, pool.per.value], value)
        yield family


def _of_rollouts(rollouts: list[Rollout]) -> tuple[GaugeMetricFamily, ...]:
    def family(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"hive_swarm_rollout_{name}", meaning, labels=["rollout", *labels])

    info = family("info", "What it tries, and its state.", "model", "effort", "state")
    changed = family("changed_ratio", "The share of its agents that it has changed.")
    cost = family("cost_ratio", "How many times as much a turn costs on the new settings.")
    for one in rollouts:
        info.add_metric([one.id, one.model or "", one.effort or "", one.state.value], 1)
        changed.add_metric([one.id], len(one.changed) / max(len(one.agents), 1))
        if ratio := one.figures.cost_ratio:
            cost.add_metric([one.id], ratio.estimate)
    return info, changed, cost


def _family(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"hive_swarm_agent_{name}", meaning, labels=["agent", *labels])


def _count(reported: int | None) -> int:
    """An agent can report a number that no float holds."""
    return max(0, min(reported or 0, 2**53))
