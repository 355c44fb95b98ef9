"""Takes the measures that were asked for, one after another, and prints their figures."""

import os
import sys
import time
from enum import StrEnum
from importlib import import_module
from typing import Annotated

import anyio
import typer

from benchmarks import report
from benchmarks.figures import Figure
from benchmarks.measures import codex
from benchmarks.stage import Plan
from swarm_controller.broker.binary import version_of
from swarm_controller.install.nats_server import find_nats_server
from swarm_host.terminal import note, run_app, say, say_json

app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, add_completion=False)


class Measure(StrEnum):
    MAIL = "mail"
    SETTINGS = "settings"
    TURNS = "turns"
    CODEX = "codex"
    SANDBOX = "sandbox"
    CONVERSATION = "conversation"
    TASKS = "tasks"
    IDLE = "idle"
    CROWD = "crowd"
    RUSH = "rush"
    SOAK = "soak"
    ROLLOUTS = "rollouts"


@app.command()
def bench(
    measures: Annotated[list[Measure] | None, typer.Argument(help="By default, all.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Fewer and smaller rounds.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every round.")] = False,
    nats_server: Annotated[str | None, typer.Option(metavar="PATH", help="Run on this.")] = None,
) -> None:
    """Measure Hive Swarm beside bare nats-py and its peers. It needs no key and spends nothing."""
    # Whatever swarm this shell points at is not the benchmark's to touch.
    for variable in [name for name in os.environ if name.startswith("SWARM_")]:
        del os.environ[variable]
    if Measure.CODEX in (measures or list(Measure)):
        codex.install()  # First, so that its failure loses no figures.

    async def run() -> None:
        plan = Plan(await find_nats_server(nats_server), quick)
        machine = report.machine(await version_of(plan.nats_server))
        figures: list[Figure] = []
        for name in dict.fromkeys(measures or Measure):
            note(f"measuring {name}")
            started = time.monotonic()
            figures += await import_module(f"benchmarks.measures.{name}").measure(plan)
            note(f"measured {name} in {time.monotonic() - started:.0f} s")
        if as_json:
            say_json(report.as_json(figures, machine, quick=quick))
        else:
            for line in report.as_lines(figures, machine, quick=quick):
                say(line)

    anyio.run(run)


run_app(app, sys.argv[1:], prog_name="./run bench")
