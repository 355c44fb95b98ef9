"""Mail to every one of many Claude agents at once."""

import asyncio
import time
from contextlib import suppress

import psutil

from benchmarks.crowds import MIB, crowd
from benchmarks.figures import Figure
from benchmarks.stage import Plan
from swarm_host.lifetime import task_group


async def measure(plan: Plan) -> list[Figure]:
    size = plan.size(1000, quick=50)
    async with crowd(plan, size) as stage, task_group() as tasks:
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
        Figure(f"{name}: peak memory", "MiB", [peak / MIB]),
    ]
