"""A change of model: from the library to the agent's header, and as a whole command."""

import itertools
import sys
from functools import partial

from benchmarks.figures import Figure, interleaved
from benchmarks.stage import CONTENDERS, Plan, staged


async def measure(plan: Plan) -> list[Figure]:
    async with staged(plan, {"iris": {}}) as stage:
        await stage.agents(["iris"])
        await stage.worker("floor.agent", **stage.as_controller())
        workers = {
            "ours": await stage.worker("hive_swarm.controller", agent="iris"),
            "bare": await stage.worker("floor.controller", **stage.as_controller()),
        }
        pace = {"times": 30, "pause": 0.005}
        calls = {name: partial(one.call, "median_ms", **pace) for name, one in workers.items()}
        library = await interleaved(plan.size(41, quick=7), calls)

        models = itertools.cycle(("opus", "haiku"))  # Or there would be nothing to write.
        script = (sys.executable, CONTENDERS / "bare_put.py", *stage.as_controller().values())
        programs = {
            "ours": lambda: stage.command("set-model", "iris", next(models)),
            "bare": lambda: stage.timed(*script),
        }
        whole = await interleaved(plan.size(31, quick=9), programs)
    return [
        Figure(
            "set_model to new header, p50",
            "ms",
            library["ours"],
            "bare nats-py",
            library["bare"],
            at_most=1.5,
        ),
        Figure("set-model, process", "s", whole["ours"], "bare script", whole["bare"], at_most=1.4),
    ]
