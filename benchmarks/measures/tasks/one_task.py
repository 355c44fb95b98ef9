"""What one task costs beside bare git, and how much of the history a second task copies."""

import asyncio
import json
import os
from contextlib import suppress
from pathlib import Path

from benchmarks.figures import Figure, interleaved
from benchmarks.measures.tasks.projects import WORKER, land, make_repository
from benchmarks.stage import CONTENDERS, Plan, Stage, staged
from swarm_controller.store.access import Access
from swarm_host.checks import CLONE

_AGENT = "iris"
_CLONES = (f"harness/*/{CLONE}", f"projects/*/*/{CLONE}")
_PATIENCE_SECONDS = 120


async def measure(plan: Plan) -> list[Figure]:
    rounds_by_files = plan.size({10: 21, 2000: 11, 50_000: 3}, quick={10: 3, 500: 1})
    figures = []
    async with staged(plan, {_AGENT: WORKER}) as stage:
        await asyncio.gather(stage.serve(), stage.agents([_AGENT]))
        for files, rounds in rounds_by_files.items():
            project = f"files-{files}"
            repository = make_repository(stage.root / project, files)
            await stage.add_project(project, repository, check="true")
            if files == max(rounds_by_files):
                figures += await _copied(stage, project, files, _object_bytes(repository))
            figures.append(await _beside_bare_git(stage, project, files, rounds))
    return figures


async def _beside_bare_git(stage: Stage, project: str, files: int, rounds: int) -> Figure:
    # A repository of its own, or its commits would be a user's, which the lander has to follow.
    origin = make_repository(stage.root / f"bare-{project}", files)

    async def ours() -> float:
        took = await land(stage, project)
        await _until_the_clones_are_gone(stage)
        return took * 1000

    async def bare() -> float:
        script = CONTENDERS / "bare_git.sh"
        return await stage.timed("sh", script, origin, stage.root / "clone") * 1000

    found = await interleaved(rounds, {"ours": ours, "bare": bare})
    name = f"{files:,} files: a task, from add to landed"
    return Figure(name, "ms", found["ours"], "bare git", found["bare"], at_most=3)


async def _copied(stage: Stage, project: str, files: int, history: int) -> list[Figure]:
    """The hive is looked at all through the task, since its clone is gone by the end."""
    hive = stage.swarm.harness_dir(_AGENT)
    await land(stage, project)
    await _until_the_clones_are_gone(stage)
    stored, sent = _object_bytes(hive), await _bytes_sent_to_the_agent(stage)
    most, landing = stored, asyncio.create_task(land(stage, project))
    while not landing.done():
        most = max(most, _object_bytes(hive))
        await asyncio.sleep(0.02)
    await landing
    await _until_the_clones_are_gone(stage)
    added = {
        "git objects that a second task adds to its hive": most - stored,
        "all that the broker sends its worker": await _bytes_sent_to_the_agent(stage) - sent,
    }
    whole = [history / 1024]
    return [
        Figure(f"{files:,} files: {what}", "KiB", [size / 1024], "the history", whole, at_most=0.01)
        for what, size in added.items()
    ]


def _object_bytes(folder: Path) -> int:
    """Of each repository in there. It does not walk a working tree."""
    total = 0
    for parent, folders, files in os.walk(folder):
        if ".git" in folders:
            folders[:] = [".git"]
        if "objects" in Path(parent).relative_to(folder).parts:
            for name in files:
                with suppress(FileNotFoundError):
                    total += Path(parent, name).stat().st_size
    return total


async def _bytes_sent_to_the_agent(stage: Stage) -> int:
    async with Access.local(stage.swarm).connect(system=True) as link:
        reply = await link.request("$SYS.REQ.SERVER.PING.CONNZ", b"")
    connections = json.loads(reply.data)["data"]["connections"]
    (sent,) = (one["out_bytes"] for one in connections if _AGENT in one.get("name", ""))
    return int(sent)


async def _until_the_clones_are_gone(stage: Stage) -> None:
    """Or removing them would slow whatever is timed next."""
    async with asyncio.timeout(_PATIENCE_SECONDS):
        while any(any(stage.swarm.root.glob(pattern)) for pattern in _CLONES):
            await asyncio.sleep(0.01)
    await asyncio.sleep(0.1)
