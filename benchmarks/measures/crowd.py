"""Many agents under `up`, from one swarm.toml: while they idle, and when all get mail at once."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress

import psutil

from benchmarks.figures import Figure
from benchmarks.stage import Plan, Stage, under_up
from swarm_host.lifetime import task_group
from swarm_wire.agent_state import HEARTBEAT_SECONDS, TurnState
from swarm_wire.errors import SwarmError

_PATIENCE_SECONDS = 3600
_SPARED_MIB = 2048
_MIB = 2**20


async def measure(plan: Plan) -> list[Figure]:
    many = plan.size(5000, quick=200)
    few, large = await _idle(plan, many // 10), await _idle(plan, many)
    compared = [
        Figure(f"{many:,} agents: {name}", unit, [value], f"{many // 10}", [few[name, unit]])
        for (name, unit), value in large.items()
    ]
    return [*compared, *await _all_at_once(plan, plan.size(1000, quick=50))]


async def _idle(plan: Plan, size: int) -> dict[tuple[str, str], float]:
    started = time.perf_counter()
    async with _crowd(plan, size) as stage:
        costs = {("`up`, until all are idle", "s"): time.perf_counter() - started}
        await asyncio.sleep(HEARTBEAT_SECONDS)
        up = psutil.Process(stage.server.pid)
        parts = {"up": [up], "broker": list[psutil.Process](), "agents": list[psutil.Process]()}
        for child in up.children():
            parts["broker" if child.name() == "nats-server" else "agents"].append(child)
        before, seconds = {name: _used(some) for name, some in parts.items()}, 3 * HEARTBEAT_SECONDS
        await asyncio.sleep(seconds)
        for name, some in parts.items():
            cpu, written = (now - then for now, then in zip(_used(some), before[name], strict=True))
            costs[f"idle CPU, {name}", "% of a core"] = 100 * cpu / seconds
            costs[f"idle writes, {name}", "MiB/s"] = written / _MIB / seconds
            costs[f"memory, {name}", "MiB"] = sum(one.memory_info().rss for one in some) / _MIB
        for command in ("status", "set-model @all opus --wait", "apply", "add-agent late"):
            costs[f"`{command}`", "s"] = await stage.command(*command.split())
    return costs


async def _all_at_once(plan: Plan, size: int) -> list[Figure]:
    async with _crowd(plan, size) as stage, task_group() as tasks:
        up, most, peak = psutil.Process(stage.server.pid), 0, 0

        async def sample() -> None:
            nonlocal most, peak
            while True:
                with suppress(psutil.Error):
                    family = up.children(recursive=True)
                    most = max(most, sum(one.name() == "claude" for one in family))
                    peak = max(peak, sum(one.memory_info().rss for one in family))
                await asyncio.sleep(2)

        tasks.start_soon(sample)
        started = time.perf_counter()
        await stage.command("send", "@all", "hi", "--wait")
        seconds = time.perf_counter() - started
    name = f"`send @all --wait` to {size:,} Claude agents"
    return [
        Figure(name, "s", [seconds]),
        Figure(f"{name}: calls of the model", "calls", [len(stage.model.requests)]),
        Figure(f"{name}: most Claude Codes at once", "processes", [most]),
        Figure(f"{name}: peak memory", "MiB", [peak / _MIB]),
    ]


@asynccontextmanager
async def _crowd(plan: Plan, size: int) -> AsyncIterator[Stage]:
    names = {f"agent-{number}" for number in range(size)}
    async with task_group() as tasks:
        tasks.start_soon(_stop_short_of_the_memory)
        async with under_up(plan, {name: {} for name in sorted(names)}) as stage:
            await _until_idle(stage, names)
            yield stage


async def _until_idle(stage: Stage, names: set[str]) -> None:
    async with asyncio.timeout(_PATIENCE_SECONDS), aclosing(stage.controller.watch()) as headers:
        async for header in headers:
            if header.turn_state == TurnState.IDLE:
                names.discard(header.agent)
            if not names:
                return


async def _stop_short_of_the_memory() -> None:
    while psutil.virtual_memory().available > _SPARED_MIB * _MIB:
        await asyncio.sleep(0.5)
    raise SwarmError(f"stopped, since less than {_SPARED_MIB} MiB of memory is free")


def _used(processes: list[psutil.Process]) -> tuple[float, float]:
    """Seconds of CPU, and bytes written to the disk."""
    cpu = sum(sum(one.cpu_times()[:2]) for one in processes)
    return cpu, sum(one.io_counters().write_bytes for one in processes)
