"""Brings a pool up to date: tells agents their allowances, reads their spend, and stores the next
step. Any number of controllers may do this at once, and each may die at any point."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial

from swarm_controller.pools import allotting
from swarm_controller.store import (
    buckets,
    control_keys,
    jetstream,
    mailboxes,
    pools,
    progress,
    selection,
    whole_swarm,
)
from swarm_controller.store.buckets import Write
from swarm_controller.store.directory import DirectoryReader
from swarm_wire import agent_control
from swarm_wire.agent_control import AgentControl, Allowance
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.codec import encode
from swarm_wire.errors import Undecodable
from swarm_wire.jetstream import key_subject
from swarm_wire.swarm_pools import BUCKET, STREAM, Pool

_MAX_STEPS = 20


class _Outdated(Exception):
    """Another controller has stored a later step."""


async def settle_all(link: Link) -> None:
    """After the members have changed, or a backup has brought back keys."""
    reader = DirectoryReader(link)
    for key in await pools.keys(link):
        await settle(link, reader, key)


async def settle(
    link: Link, reader: DirectoryReader, key: str, have_spent: Collection[str] | None = None
) -> bool:
    """With no `have_spent`, it checks every agent's spend and key. Returns whether it is done, or
    else some agent still waits."""
    is_whole = have_spent is None
    for _ in range(_MAX_STEPS):
        pool, revision = await pools.read(link, key)
        if pool is None:
            return True
        if pool.usd is None and not pool.accounts:
            await _delete(link, key, revision)
            return True
        members = selection.covered(pool.selection, await reader.directory())
        due = [agent for agent, one in pool.accounts.items() if one.undelivered is not None]
        try:
            await _deliver(link, key, pool, revision, pool.accounts if is_whole else due)
        except _Outdated:
            is_whole = False  # Another is at work, and would always be quicker.
            continue
        stale = pool.accounts.keys() if is_whole else pool.accounts.keys() & (have_spent or ())
        agents = list({*due, *stale, *(one for one in members if one not in pool.accounts)})
        readings = dict(
            zip(agents, await fan_out(partial(progress.read, link), agents), strict=True)
        )
        zone = await whole_swarm.timezone(link)
        after = allotting.step(key, pool, members, readings, due, link.now(), zone)
        if after != pool and not await buckets.swap(link, BUCKET, key, encode(after), revision):
            is_whole = False
            continue
        is_whole, have_spent = False, ()
        accounts = after.accounts.values()
        if after.usd is not None and all(one.undelivered is None for one in accounts):
            return not any(one.waits for one in accounts)
    return False


async def drop_strays(link: Link, action: str, agents: list[str]) -> bool:
    """Takes away allowances that no pool stands behind, and returns whether there were any.

    A backup can bring one back. And an agent keeps to a pool that the broker has lost, until the
    operator decides anew.
    """
    reader = DirectoryReader(link)
    controls = await fan_out(partial(_allowances_of, link), agents)
    found = {key: (await pools.read(link, key))[0] for key in set().union(*controls)}
    any_dropped = False
    for agent, keys, header in zip(
        agents, controls, await fan_out(reader.header, agents), strict=True
    ):
        strays = {key for key in keys if not ((pool := found[key]) and agent in pool.accounts)}
        if strays or "allowances" in header.carried:
            await control_keys.change(link, action, [agent], partial(_without, strays))
            any_dropped = True
    return any_dropped


async def _allowances_of(link: Link, agent: str) -> set[str]:
    with suppress(Undecodable):
        return set((await mailboxes.read_control(link, agent)).allowances)
    return set()


async def _deliver(
    link: Link, key: str, pool: Pool, revision: int, agents: Collection[str]
) -> None:
    async def check(_: list[Write]) -> None:
        """Whoever stores a later step writes these keys after it, which fails our write."""
        if (await pools.read(link, key))[1] != revision:
            raise _Outdated

    edits = {
        agent: control_keys.on_bytes(partial(_with, key, pool.allowance_of(agent)))
        for agent in agents
    }
    if edits:
        leaving = {agent for agent in agents if pool.accounts[agent].has_left}
        await buckets.rewrite_all(link, agent_control.BUCKET, edits, check, forced=leaving)


def _with(key: str, allowance: Allowance | None, now: AgentControl) -> Mapping[str, object]:
    return {"allowances": now.allowances | {key: allowance}} if allowance else _without([key], now)


def _without(keys: Collection[str], now: AgentControl) -> Mapping[str, object]:
    return {"allowances": {k: one for k, one in now.allowances.items() if k not in keys} or None}


async def _delete(link: Link, key: str, revision: int) -> None:
    """Only up to that revision, since it may have been set again."""
    request = {"filter": key_subject(BUCKET, key), "seq": revision + 1}
    await jetstream.change(link, f"STREAM.PURGE.{STREAM}", request)
