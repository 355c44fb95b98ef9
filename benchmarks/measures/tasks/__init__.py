"""Tasks, with `command` workers in the sandbox, and the lander in a `serve` of its own."""

from benchmarks.figures import Figure
from benchmarks.measures.tasks import board, one_task, slow_check
from benchmarks.stage import Plan


async def measure(plan: Plan) -> list[Figure]:
    return [figure for part in (one_task, slow_check, board) for figure in await part.measure(plan)]
