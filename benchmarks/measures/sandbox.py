"""What the sandbox and the gateway add to a command, to a start and to a call of the model."""

import asyncio
import json
import sys
import time
from functools import partial
from statistics import median

from benchmarks.figures import Figure, interleaved
from benchmarks.stage import CONTENDERS, Plan, Stage, staged
from benchmarks.usage import peak_memory_mib
from swarm_offline import Reply, Request, ToolCall, echo

_COMMANDS = 10
_LARGE_MB = 30


async def measure(plan: Plan) -> list[Figure]:
    caller = [sys.executable, "-I", "-S", str(CONTENDERS / "model_caller.py")]
    kinds: dict[str, dict[str, object]] = {
        "shell": {"tools": ["Bash"]},
        "cold": {"tools": ["Bash"], "keep_warm_seconds": 0},
        "command": {"command": ["true"]},
        "caller": {"command": caller},
    }
    agents = {
        f"{kind}-{side}": table | {"sandbox": side == "on"}
        for kind, table in kinds.items()
        for side in ("on", "off")
    }
    rounds = plan.size(21, quick=3)
    async with staged(plan, agents) as stage:
        stage.model.script = _script
        await stage.controller.set_budget("@all", None)
        await stage.agents([name for name in agents if name != "caller-on"])
        calling = await stage.agents(["caller-on"])

        async def added(name: str, kind: str, text: str, most: float, per: int = 1) -> Figure:
            sides = {side: partial(_ms, stage, f"{kind}-{side}", text) for side in ("on", "off")}
            found = await interleaved(rounds, sides)
            more = [(on - off) / per for on, off in zip(found["on"], found["off"], strict=True)]
            return Figure(f"sandbox: more {name}", "ms", more, at_most=most)

        figures = [
            await added("for each command of Claude Code's", "shell", "commands", 20, _COMMANDS),
            await added("for a turn of a command", "command", "go", 20),
            await added("to start Claude Code", "cold", "go", 150),
        ]
        # With no sandbox a call passes the gateway too, so it is set against one that does not.
        ways = {
            "gateway": partial(_first_byte_ms, stage, "caller-on", None),
            "direct": partial(_first_byte_ms, stage, "caller-off", stage.model.url),
        }
        found = await interleaved(rounds, ways)
        more = [ours - bare for ours, bare in zip(found["gateway"], found["direct"], strict=True)]
        figures.append(Figure("gateway: more to a call's first byte", "ms", more, at_most=2))

        before = peak_memory_mib(calling)
        await _ask(stage, "caller-on", json.dumps({"times": 1, "bytes": _LARGE_MB * 10**6}))
        name = f"gateway: more memory for a request of {_LARGE_MB} MB"
        return [*figures, Figure(name, "MiB", [peak_memory_mib(calling) - before], at_most=3)]


def _script(request: Request) -> Reply:
    if request.prompt.startswith("commands") and not request.tool_results:
        return [ToolCall("Bash", {"command": "touch x"}) for _ in range(_COMMANDS)]
    return "done" if request.prompt.startswith(("commands", "xxx")) else echo(request)


async def _ask(stage: Stage, agent: str, text: str) -> str:
    receipt = await stage.controller.send(agent, text)
    return (await stage.controller.wait_for_answer(agent, receipt, timeout=120)).text


async def _ms(stage: Stage, agent: str, text: str) -> float:
    await asyncio.sleep(0.5)  # For a Claude Code that is being stopped.
    started = time.perf_counter()
    await _ask(stage, agent, text)
    return (time.perf_counter() - started) * 1000


async def _first_byte_ms(stage: Stage, agent: str, url: str | None) -> float:
    took = await _ask(stage, agent, json.dumps({"url": url, "times": 30, "bytes": 10_000}))
    return float(median(json.loads(took)))
