"""Many agents under `up`, from one swarm.toml. It stops before they fill the machine's memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

import psutil

from benchmarks.stage import Plan, Stage, under_up
from swarm_host.lifetime import task_group
from swarm_wire.agent_state import TurnState
from swarm_wire.errors import SwarmError

MIB = 2**20
PATIENCE_SECONDS = 3600

_SPARED_MIB = 2048


@asynccontextmanager
async def crowd(plan: Plan, size: int) -> AsyncIterator[Stage]:
    names = {f"agent-{number}" for number in range(size)}
    async with task_group() as tasks:
        tasks.start_soon(_stop_short_of_the_memory)
        async with under_up(plan, {name: {} for name in sorted(names)}) as stage:
            await _until_idle(stage, names)
            yield stage


async def _until_idle(stage: Stage, names: set[str]) -> None:
    async with asyncio.timeout(PATIENCE_SECONDS), aclosing(stage.controller.watch()) as headers:
        async for header in headers:
            if header.turn_state == TurnState.IDLE:
                names.discard(header.agent)
            if not names:
                return


async def _stop_short_of_the_memory() -> None:
    while psutil.virtual_memory().available > _SPARED_MIB * MIB:
        await asyncio.sleep(0.5)
    raise SwarmError(f"stopped, since less than {_SPARED_MIB} MiB of memory is free")
