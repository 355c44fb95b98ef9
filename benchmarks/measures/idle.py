"""An agent that has had no mail, and so has not loaded its harness."""

import asyncio
import sys

from benchmarks.figures import Figure
from benchmarks.stage import CONTENDERS, Plan, staged
from benchmarks.usage import cpu_percent, memory_mib
from swarm_wire.agent_state import HEARTBEAT_SECONDS


async def measure(plan: Plan) -> list[Figure]:
    """Each round is a process, and all wait at the same time."""
    names = [f"agent-{number}" for number in range(plan.size(5, quick=3))]
    async with staged(plan, {name: {} for name in names}) as stage:
        script = (sys.executable, CONTENDERS / "bare_idle.py", *stage.as_controller().values())
        bare = [await stage.spawn(*script) for _ in names]
        ours = [await stage.agents([name]) for name in names]
        await asyncio.sleep(1)
        cpu = await cpu_percent(plan.size(3, quick=1) * HEARTBEAT_SECONDS, *ours)
        memory, theirs = list(map(memory_mib, ours)), list(map(memory_mib, bare))
    return [
        Figure("idle agent, memory", "MiB", memory, "bare nats-py", theirs, at_most=1.6),
        Figure("idle agent, CPU", "% of a core", cpu, at_most=0.5),
    ]
