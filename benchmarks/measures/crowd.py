"""Many agents under `up`: what they take while idle, and how commands grow with them."""

import asyncio
import json
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from statistics import median
from typing import TypeAlias

import httpx2
import psutil

from benchmarks.crowds import MIB, PATIENCE_SECONDS, crowd
from benchmarks.figures import Figure
from benchmarks.stage import Plan, Stage
from swarm_controller.store.access import Access
from swarm_controller.store.directory import DirectoryReader
from swarm_host.terminal import note
from swarm_wire.errors import BrokerAway

_Costs: TypeAlias = dict[tuple[str, str], float]
"""By name and unit."""

_COMMANDS = ("status", "set-model @all {} --wait", "apply")
_MODELS = ("opus", "sonnet", "haiku")
"""One for each time that a command is run."""
_CPU, _MEMORY = ("idle CPU, in all", "% of a core"), ("memory, in all", "MiB")
_AT_MOST = {_CPU: 100, _MEMORY: 8192}


async def measure(plan: Plan) -> list[Figure]:
    many = plan.size(10_000, quick=200)
    few, large = await _costs(plan, many // 10), await _costs(plan, many)
    figures = []
    for (name, unit), value in large.items():
        title, target = f"{many:,} agents: {name}", 12 if unit == "s" else None
        theirs = [few[name, unit]]
        figures.append(Figure(title, unit, [value], f"{many // 10:,}", theirs, at_most=target))
        if (name, unit) in _AT_MOST:
            figures.append(Figure(title, unit, [value], at_most=_AT_MOST[name, unit]))
    return figures


async def _costs(plan: Plan, size: int) -> _Costs:
    costs: _Costs = {}

    def add(more: _Costs) -> None:
        """A large run is long, and should not be lost to its last step."""
        costs.update(more)
        for (name, unit), value in more.items():
            note(f"{size:,} agents: {name}: {value:.4g} {unit}")

    started = time.perf_counter()
    async with crowd(plan, size) as stage:
        add({("`up`, until all are idle", "s"): time.perf_counter() - started})
        add(await _idling(stage, seconds=plan.size(120, quick=10)))
        for command in _COMMANDS:
            times = [await stage.command(*command.format(model).split()) for model in _MODELS]
            add({(f"`{command.format('MODEL')}`", "s"): median(times)})
        add(await _over_http(stage, size))
        add(await _adding_one(stage))
        add({("the broker's restart, until all are back", "s"): await _restart(stage)})
    return costs


async def _idling(stage: Stage, seconds: int) -> _Costs:
    """Go collects at least every two minutes, so less would miss that, or overrate it."""
    parts = _processes(stage)
    await asyncio.to_thread(os.sync)  # What the start has left to write.
    before, disk_before = {name: _cpu_seconds(some) for name, some in parts.items()}, _disk()
    await asyncio.sleep(seconds)
    cpu = {name: 100 * (_cpu_seconds(parts[name]) - before[name]) / seconds for name in parts}
    disk = [(now - then) / seconds for now, then in zip(_disk(), disk_before, strict=True)]
    memory = {name: sum(one.memory_full_info().pss for one in parts[name]) / MIB for name in parts}
    return {
        **{(f"idle CPU, {name}", _CPU[1]): value for name, value in cpu.items()},
        _CPU: cpu["broker"] + cpu["agents"],
        **{(f"memory, {name}", _MEMORY[1]): value for name, value in memory.items()},
        _MEMORY: memory["broker"] + memory["agents"],
        ("the machine's idle disk", "writes/s"): disk[0],
        ("the machine's idle disk", "KiB/s"): disk[1] / 1024,
    }


async def _over_http(stage: Stage, size: int) -> _Costs:
    async with httpx2.AsyncClient(
        trust_env=False, follow_redirects=True, timeout=PATIENCE_SECONDS
    ) as page:
        root = (await page.get(await stage.login())).url

        async def scrape() -> None:
            lines = (await page.get(root.join("/metrics"))).text.splitlines()
            assert sum(line.startswith("hive_swarm_agent_info{") for line in lines) == size

        async def open_it() -> None:
            text = b""
            async with page.stream("GET", root.join("/api/stream")) as stream:
                async for chunk in stream.aiter_bytes():
                    text += chunk
                    data, end, _ = text.partition(b"event: agents\ndata: ")[2].partition(b"\n")
                    if end:
                        break
            assert len(json.loads(data)["agents"]) == size

        return {
            ("a scrape", "s"): await _timed(scrape),
            ("opening the page, until it has them all", "s"): await _timed(open_it),
        }


async def _adding_one(stage: Stage) -> _Costs:
    whole = await stage.command("add-agent", "late")
    ends = stage.swarm.broker / "accounts.conf", stage.swarm.finished_reloads
    written, reloaded = (path.stat().st_mtime for path in ends)
    return {
        ("`add-agent`: the broker's two reloads", "s"): reloaded - written,
        ("`add-agent`: the rest", "s"): whole - (reloaded - written),
    }


async def _restart(stage: Stage) -> float:
    """`up` starts it again. An agent is back once it has stored a new header."""
    (broker,), agents = _processes(stage)["broker"], await stage.controller.agents()
    async with Access.local(stage.swarm).connect() as link, asyncio.timeout(PATIENCE_SECONDS):
        reader, started = DirectoryReader(link), time.perf_counter()
        broker.terminate()
        while broker.is_running():
            await asyncio.sleep(0.02)
        gone_at = link.now()
        for agent in agents:
            while True:
                with suppress(BrokerAway):
                    if (await reader.last_header(agent)).at > gone_at:
                        break
                await asyncio.sleep(0.1)
        return time.perf_counter() - started


async def _timed(work: Callable[[], Awaitable[None]]) -> float:
    started = time.perf_counter()
    await work()
    return time.perf_counter() - started


def _processes(stage: Stage) -> dict[str, list[psutil.Process]]:
    up = psutil.Process(stage.server.pid)
    parts = {"agents": list[psutil.Process](), "broker": list[psutil.Process](), "up": [up]}
    for child in up.children():
        parts["broker" if child.name() == "nats-server" else "agents"].append(child)
    return parts


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    return float(sum(sum(one.cpu_times()[:2]) for one in processes))


def _disk() -> tuple[int, int]:
    counters = psutil.disk_io_counters()
    return (counters.write_count, counters.write_bytes) if counters else (0, 0)
