"""Every limit on spend, with its use and when it will run out."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Literal

from swarm_controller.store import mailboxes, pools, progress, selection, whole_swarm
from swarm_controller.store.counting import for_each
from swarm_wire.agent_control import AgentControl
from swarm_wire.agent_progress import Progress
from swarm_wire.client.link import Link
from swarm_wire.errors import Undecodable
from swarm_wire.periods import Period, zone_named
from swarm_wire.swarm_directory import Directory
from swarm_wire.swarm_pools import Pool
from swarm_wire.task_board import Board
from swarm_wire.task_states import TaskState

_FURTHEST_HOURS = 10 * 365 * 24
_MAX_USD = 1e12


@dataclass(frozen=True)
class Budget:
    kind: Literal["shared", "agent", "task"]
    name: str
    """A pool's agents as they were typed, an agent's name, or a task's id."""
    per: Period
    usd: float
    used_usd: float
    agents: list[str]
    """Those that draw on it now."""
    usd_an_hour: float
    """Of those agents, mostly over the last 20 minutes."""
    runs_out_at: datetime | None
    """At that rate. None if it is spent already, or will last until it starts again."""
    starts_again_at: datetime | None
    timezone: str


async def shared(link: Link, directory: Directory, only: str | None = None) -> list[Budget]:
    """It counts what no controller has yet. `only` is a pool's key."""
    keys = [only] if only else await pools.keys(link)
    found = [(await pools.read(link, key))[0] for key in keys]
    live = [pool for pool in found if pool and pool.usd is not None]
    reader = _Reader(link, await whole_swarm.timezone(link))
    members = [selection.covered(pool.selection, directory) for pool in live]
    await reader.read_spend([agent for some in members for agent in some])
    budgets = map(reader.of_pool, live, members)
    return sorted(budgets, key=lambda one: (one.name, list(Period).index(one.per)))


async def own(link: Link, agents: list[str], board: Board | None) -> list[Budget]:
    """Of each agent, and of each task that has not ended."""

    async def control_of(agent: str) -> AgentControl:
        with suppress(Undecodable):
            return await mailboxes.read_control(link, agent)
        return AgentControl()

    reader = _Reader(link, await whole_swarm.timezone(link))
    await reader.read_spend(agents)
    controls = await for_each("reading", control_of, agents)
    found = [reader.of_agent(*one) for one in zip(agents, controls, strict=True)]
    return [*filter(None, found), *(reader.of_tasks(board) if board else ())]


class _Reader:
    def __init__(self, link: Link, timezone: str) -> None:
        self._link, self._timezone, self._zone = link, timezone, zone_named(timezone)
        self._spend: dict[str, Progress] = {}

    async def read_spend(self, agents: list[str]) -> None:
        self._now, names = await progress.now(self._link), list(dict.fromkeys(agents))
        found = await for_each("reading", partial(progress.read, self._link), names)
        self._spend = dict(zip(names, found, strict=True))

    def of_pool(self, pool: Pool, members: list[str]) -> Budget:
        used = 0 if pool.ends and self._now >= pool.ends else pool.used_usd
        for agent in pool.accounts.keys() & members:
            if (uncounted := self._spend[agent].total_usd - pool.accounts[agent].spent) > 0:
                used += uncounted
        return self._budget("shared", ",".join(pool.selection), pool.per, pool.usd, used, members)

    def of_agent(self, agent: str, control: AgentControl) -> Budget | None:
        if control.budget_usd is None:
            return None
        used = self._spend[agent].spent_today(self._now, control.zone)
        return self._budget("agent", agent, Period.DAY, control.budget_usd, used, [agent])

    def of_tasks(self, board: Board) -> Iterator[Budget]:
        over = (TaskState.LANDED, TaskState.CANCELLED)
        for task in board.tasks.values():
            if task.budget_usd is not None and task.state not in over:
                holders = sorted({one.claim.agent for one in task.family() if one.claim})
                used = task.usd_with_parts
                yield self._budget("task", task.id, Period.TOTAL, task.budget_usd, used, holders)

    def _budget(
        self,
        kind: Literal["shared", "agent", "task"],
        name: str,
        per: Period,
        usd: float | None,
        used: float,
        agents: list[str],
    ) -> Budget:
        now, usd, used = self._now, usd or 0, round(min(used, _MAX_USD), 9)
        paces = (self._spend.get(agent, Progress()).pace for agent in agents)
        rate = round(min(sum(pace.usd_an_hour(now) for pace in paces if pace), _MAX_USD), 6)
        ends, runs_out = per.end(now, self._zone), None
        if 0 < usd - used < rate * _FURTHEST_HOURS:
            runs_out = (now + timedelta(hours=(usd - used) / rate)).replace(microsecond=0)
            runs_out = None if ends and runs_out >= ends else runs_out
        return Budget(kind, name, per, usd, used, agents, rate, runs_out, ends, self._timezone)
