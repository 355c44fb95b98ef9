"""From `send` to the answer, through a Claude Code that is already running."""

from functools import partial

from benchmarks.figures import Figure, interleaved
from benchmarks.stage import Plan, staged
from swarm_host.config.run_keys import FILE_TOOLS


async def measure(plan: Plan) -> list[Figure]:
    """A turn gets slower as its conversation grows, so the two grow in step."""
    async with staged(plan, {"iris": {}}) as stage:
        await stage.agents(["iris"])
        (workdir := stage.root / "bare").mkdir()
        workers = {
            "ours": await stage.worker("hive_swarm.asker", agent="iris"),
            "bare": await stage.worker(
                "bare_sdk.asker", workdir=workdir, tools=[*FILE_TOOLS, "Bash"]
            ),
        }
        calls = {
            name: partial(one.call, "median_ms", times=5, pause=0.1)
            for name, one in workers.items()
        }
        found = await interleaved(plan.size(21, quick=5), calls)
    name = "send to answer, warm Claude Code, p50"
    return [Figure(name, "ms", found["ours"], "bare SDK", found["bare"], at_most=1.4)]
