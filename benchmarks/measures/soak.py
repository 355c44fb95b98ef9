"""Much mail through one agent, whose memory and journal must not grow with it."""

import asyncio
from itertools import pairwise
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.stage import Plan, staged
from benchmarks.usage import memory_mib
from hive_agent.core.journal import REMEMBER_ROWS
from swarm_wire.errors import SwarmError

_FLAT = 1.1
_WINDOW = 512
_COUNT_BODIES = "grep -c ' xxxxxxxx' >> counts"


async def measure(plan: Plan) -> list[Figure]:
    """The journal remembers 100,000 messages, so only a run past that can show it level off."""
    totals = plan.size([10_000, 100_000, 2 * REMEMBER_ROWS], quick=[2000, 20_000])
    agents = {"sender": {}, "receiver": {"command": ["sh", "-c", _COUNT_BODIES]}}
    memory, journal, sent = {}, {}, 0
    async with staged(plan, agents, fsync=False) as stage:
        swarm = stage.swarm
        await stage.controller.set_limits(max_pending=_WINDOW, max_inflight_per_pair=_WINDOW)
        agent = await stage.agents(["receiver"])
        access = {"url": swarm.url(), "key_file": swarm.agent_key("sender")}
        sender = await stage.worker("hive_swarm.sender", **access, patient=True)
        for total in totals:
            await sender.call("send", count=total - sent, in_flight=8)
            while (await stage.controller.status("receiver"))[0].pending:
                await asyncio.sleep(0.1)
            seen = sum(map(int, (swarm.workdir("receiver") / "counts").read_text().split()))
            if seen != (sent := total):
                raise SwarmError(f"the agent's program saw {seen} of {total} messages")
            memory[total] = memory_mib(agent)
            journal[total] = _mib_of(swarm.harness_dir("receiver") / "state")

    def growth(what: str, sizes: dict[int, float], since: int, until: int) -> Figure:
        name, levels_off = (
            f"{what} after {until:,} messages",
            what == "memory" or since >= REMEMBER_ROWS,
        )
        against, target = f"after {since:,}", _FLAT if levels_off else None
        return Figure(name, "MiB", [sizes[until]], against, [sizes[since]], at_most=target)

    return [
        growth(what, sizes, *span)
        for what, sizes in (("memory", memory), ("journal", journal))
        for span in pairwise(totals)
    ]


def _mib_of(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.glob("journal.sqlite*")) / 2**20
