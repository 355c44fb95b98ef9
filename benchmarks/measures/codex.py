"""What the swarm adds to a turn of a Codex that is already running."""

import os
import subprocess
from asyncio.subprocess import Process
from functools import cache, partial
from pathlib import Path
from typing import Any

import psutil
import tomlkit

from benchmarks.figures import Figure, interleaved
from benchmarks.stage import Plan, Stage, staged
from swarm_host.files import write_text
from swarm_wire.errors import SwarmError

_INSTALL = Path(__file__).parents[2] / "scripts" / "install-harnesses"
_OF_THE_PRESET = ("CODEX_HOME", "CODEX_CONFIG", "INITIAL_AGENT_MODE", "NO_BROWSER")


@cache
def install() -> Path:
    """Returns the folder of the pinned programs."""
    ran = subprocess.run([_INSTALL], stdout=subprocess.PIPE, text=True, check=False)
    if ran.returncode:
        raise SwarmError("cannot install Codex", "install npm, or name other measures")
    return Path(ran.stdout.strip())


async def measure(plan: Plan) -> list[Figure]:
    """A turn gets slower as its conversation grows, so the two grow in step."""
    path = f"{install()}:{os.environ.get('PATH', os.defpath)}"
    async with staged(plan, {"iris": {"harness": "codex", "env": {"PATH": path}}}) as stage:
        agent = await stage.agents(["iris"])
        ours = await stage.worker("hive_swarm.asker", agent="iris")
        await ours.call("median_ms", times=1, pause=0)
        bare = await stage.worker(
            "bare_acp.asker",
            program=install() / "codex-acp",
            cwd=f"{stage.swarm.workdir('iris')}/.",
            variables=_configure_like(agent, stage),
        )
        await bare.call("median_ms", times=1, pause=0)
        calls = {
            name: partial(one.call, "median_ms", times=1, pause=0.1)
            for name, one in {"ours": ours, "bare": bare}.items()
        }
        found = await interleaved(plan.size(151, quick=3), calls)
    more = [one - other for one, other in zip(found["ours"], found["bare"], strict=True)]
    return [
        Figure("send to answer, warm Codex, p50", "ms", found["ours"], "bare ACP", found["bare"]),
        Figure("more for a turn of a warm Codex", "ms", more, at_most=15),
    ]


def _configure_like(agent: Process, stage: Stage) -> dict[str, str]:
    """Copies what the agent's running Codex was given, so that no change of the preset is missed.

    The copy has the same role and tools, and calls the model without the gateway.
    """
    children = psutil.Process(agent.pid).children(recursive=True)
    given = next(found for one in children if "CODEX_HOME" in (found := one.environ()))
    config: Any = tomlkit.parse(Path(given["CODEX_HOME"], "config.toml").read_text())
    config["model_providers"]["swarm"]["base_url"] = f"{stage.model.url}/v1"
    (home := stage.root / "bare").mkdir()
    write_text(home / "config.toml", tomlkit.dumps(config))
    # No sandbox keeps this one from calling home, so its proxy is the model, which refuses that.
    proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), stage.model.url)
    own = {"CODEX_HOME": str(home), "NO_PROXY": "127.0.0.1", **proxies}
    return {name: given[name] for name in _OF_THE_PRESET} | own
