"""How fast eight workers land beside one, when the check is what takes the time."""

import asyncio
from functools import partial

from benchmarks.figures import Figure, interleaved
from benchmarks.measures.tasks.projects import WORKER, land, make_repository
from benchmarks.stage import Plan, staged


async def measure(plan: Plan) -> list[Figure]:
    seconds, tasks_each = plan.size((2, 4), quick=(0.5, 1))
    many = [f"worker-{number}" for number in range(plan.size(8, quick=2))]
    teams = {"many": many, "one": many[:1]}
    async with staged(plan, dict.fromkeys(many, WORKER)) as stage:
        for project, workers in teams.items():
            repository = make_repository(stage.root / project, 10)
            await stage.add_project(project, repository, check=f"sleep {seconds}", workers=workers)
        await asyncio.gather(stage.serve(), stage.agents(many))

        async def rate(project: str, each: int) -> float:
            count = each * len(teams[project])
            return 60 * count / await land(stage, project, count)

        for project in teams:  # A whole round would take long, and warm up nothing more.
            await rate(project, 1)
        sides = {project: partial(rate, project, tasks_each) for project in teams}
        found = await interleaved(plan.size(3, quick=1), sides, warm_up=False)
    name, least = f"a check of {seconds} s: {len(many)} workers land", len(many) / 2
    return [Figure(name, "tasks/min", found["many"], "1 worker", found["one"], at_least=least)]
