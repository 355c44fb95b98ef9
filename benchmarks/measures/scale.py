"""A large swarm beside one a tenth of its size, each in one `hive-agent run` on a new broker."""

import asyncio
import time
from functools import partial
from statistics import median

from benchmarks.figures import Figure, interleaved
from benchmarks.stage import Plan, staged, stop
from benchmarks.usage import cpu_percent, memory_mib
from swarm_wire.agent_state import HEARTBEAT_SECONDS

_TARGET = 12
_FURTHER = "each further idle agent"
_COSTS = {
    "apply, all new": "s",
    "apply, no change": "s",
    "start-up": "s",
    "set-model @all --wait": "s",
    "status": "s",
    "idle CPU, agents": "% of a core",
    "idle CPU, broker": "% of a core",
}


async def measure(plan: Plan) -> list[Figure]:
    many = plan.size(1000, quick=200)
    few = many // 10
    swarms = {size: partial(_life_of_a_swarm, plan, size) for size in (few, many)}
    found = await interleaved(plan.size(3, quick=1), swarms, warm_up=False)

    def rounds(size: int, cost: str) -> list[float]:
        return [one[cost] for one in found[size]]

    def compared(cost: str, unit: str, target: float | None = None) -> Figure:
        name, against = f"{many:,} agents: {cost}", f"{few} agents"
        return Figure(name, unit, rounds(many, cost), against, rounds(few, cost), at_most=target)

    return [
        *(compared(cost, unit, _TARGET) for cost, unit in _COSTS.items()),
        compared("memory, broker", "MiB"),
        Figure(f"{many:,} agents: {_FURTHER}", "MiB", rounds(many, _FURTHER), at_most=0.5),
    ]


async def _life_of_a_swarm(plan: Plan, size: int) -> dict[str, float]:
    names, costs = [f"agent-{number}" for number in range(size)], dict[str, float]()
    async with staged(plan, {}) as stage:
        stage.declare({name: {} for name in names})
        costs["apply, all new"] = await stage.command("apply")
        costs["apply, no change"] = await stage.command("apply")

        alone = await stage.agents(names[:1])
        memory_of_one = memory_mib(alone)
        await stop(alone)
        started = time.perf_counter()
        agents = await stage.agents(names)
        costs["start-up"] = time.perf_counter() - started

        await asyncio.sleep(2)
        costs["set-model @all --wait"] = median(
            [await stage.command("set-model", "@all", f"model-{n}", "--wait") for n in range(3)]
        )
        costs["status"] = median([await stage.command("status") for _ in range(3)])

        await asyncio.sleep(2)
        seconds = plan.size(2, quick=1) * HEARTBEAT_SECONDS
        cpu = await cpu_percent(seconds, agents, stage.broker)
        costs["idle CPU, agents"], costs["idle CPU, broker"] = cpu
        costs["memory, broker"] = memory_mib(stage.broker)
        costs[_FURTHER] = (memory_mib(agents) - memory_of_one) / (size - 1)
    return costs
