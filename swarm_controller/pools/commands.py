"""Everything that an operator does with shared budgets."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

from msgspec.structs import replace

from swarm_controller.pools import settling
from swarm_controller.store import audit, buckets, jetstream, pools, selection
from swarm_controller.store.directory import DirectoryReader
from swarm_controller.store.selection import EVERYONE, Agents
from swarm_controller.views import budgets
from swarm_controller.views.budgets import Budget
from swarm_wire.agent_control import MAX_BUDGET_USD
from swarm_wire.client.link import Link
from swarm_wire.codec import encode
from swarm_wire.errors import InvalidInput, SwarmError
from swarm_wire.periods import Period
from swarm_wire.swarm_pools import BUCKET, MAX_POOLS, Pool, key_of
from swarm_wire.task_board import Board

_Budgets: TypeAlias = list[Budget]
_Periods: TypeAlias = list[Period]
_ACTION = "set-budget"
_MAX_TRIES = 200


class Budgets:
    """`Controller.budgets`. A pool is known by its agents, as they are named, and its period."""

    def __init__(self, link: Link, board: Callable[[], Awaitable[Board]]) -> None:
        self._link = link
        self._board = board
        self._reader = DirectoryReader(link)

    async def share(self, agents: Agents, usd: float, *, per: Period | str = Period.DAY) -> Budget:
        """One pool for them all, and for those that get a named tag later.

        It counts from now on. To set it again changes its size, and keeps the count.
        """
        if not 0 <= usd <= MAX_BUDGET_USD:
            raise InvalidInput(f"a budget is from 0 to {MAX_BUDGET_USD} US dollars")
        pool = Pool(_terms(agents), _parse_period(per), abs(float(usd)))
        directory, keys = await self._reader.directory(), await pools.keys(self._link)
        if (key := key_of(pool.selection, pool.per)) not in keys:
            if EVERYONE not in pool.selection:
                selection.select([*pool.selection], directory)
            if len(keys) >= MAX_POOLS:
                raise SwarmError(f"there are {MAX_POOLS} shared budgets", "lift one first")
        await self._write(key, pool)
        await settling.drop_strays(
            self._link, _ACTION, selection.covered(pool.selection, directory)
        )
        if not (found := await budgets.shared(self._link, directory, key)):
            raise SwarmError("somebody has lifted that budget meanwhile")
        return found[0]

    async def lift(self, agents: Agents, *, per: Period | str | None = None) -> _Periods:
        """With no `per`, the pools of every period. Returns those that there were."""
        terms, lifted = _terms(agents), []
        for period in Period if per is None else [_parse_period(per)]:
            pool, _ = await pools.read(self._link, key := key_of(terms, period))
            if pool:
                await self._write(key, replace(pool, usd=None))
                lifted.append(period)
        members = selection.covered(terms, await self._reader.directory())
        if not (await settling.drop_strays(self._link, _ACTION, members) or lifted):
            problem = f"{','.join(terms)[:200]} has no such shared budget"
            raise SwarmError(problem, "name it as `swarm-controller budgets` does")
        return lifted

    async def shared(self) -> _Budgets:
        return await budgets.shared(self._link, await self._reader.directory())

    async def list(self, agents: Agents | None = None) -> _Budgets:
        """The pools, then each agent's own budget, then those of tasks. With `agents`, only the
        budgets that they draw on."""
        directory = await self._reader.directory()
        names = [*directory.agents]
        if agents is not None:
            names = selection.select(selection.parse(agents), directory)
        has_projects = any(member.projects for member in directory.agents.values())
        board = await self._board() if has_projects else None
        found = await self.shared() + await budgets.own(self._link, names, board)
        wanted = set(names)
        return [one for one in found if agents is None or not wanted.isdisjoint(one.agents)]

    async def _write(self, key: str, wanted: Pool) -> None:
        link, recorded = self._link, set[float | None]()
        await jetstream.sync_clock(link)
        agents = selection.covered(wanted.selection, await self._reader.directory())
        for _ in range(_MAX_TRIES):  # Each step of its agents' spending is another write.
            pool, revision = await pools.read(link, key)
            if (usd := pool.usd if pool else None) == wanted.usd:
                break
            if usd not in recorded:
                recorded.add(usd)
                before, after = ({"budget_usd": one} for one in (usd, wanted.usd))
                about = f"the shared budget of {wanted.name}, {wanted.per.in_words}"
                await audit.record(link, _ACTION, agents, about=about, before=before, after=after)
            # One that was lifted starts afresh.
            used = pool.used_usd if pool and usd is not None else 0
            new = replace(pool or wanted, usd=wanted.usd, used_usd=used)
            if await buckets.swap(link, BUCKET, key, encode(new), revision):
                break
        else:
            raise SwarmError("others keep changing that budget", "try again")
        await settling.settle(link, self._reader, key)


def _terms(agents: Agents) -> tuple[str, ...]:
    terms = selection.parse(agents)
    return (EVERYONE,) if EVERYONE in terms else tuple(sorted(set(terms)))


def _parse_period(typed: str) -> Period:
    try:
        return Period(typed.strip().lower())
    except ValueError:
        raise InvalidInput(f"{typed[:80]!r} is no period", f"use {', '.join(Period)}") from None
