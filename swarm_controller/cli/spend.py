"""What was spent, and on what."""

from typing import Annotated

import typer

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import SomeAgents
from swarm_controller.cli.tables import cut, table
from swarm_controller.views.costs import By, Cost
from swarm_controller.views.spend import Spend
from swarm_controller.views.spreadsheet import as_csv
from swarm_host.terminal import say_text
from swarm_wire.errors import InvalidInput
from swarm_wire.money import dollars

_NOTHING = ["nothing was spent"]


@command()
async def spend(
    common: Common,
    agents: SomeAgents = None,
    days: Annotated[int, typer.Option(help="How many, counting today.")] = 7,
    by: Annotated[
        str | None,
        typer.Option(metavar="|".join(By), help="With the cost of a turn and of a landed task."),
    ] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
) -> None:
    """Show what was spent, by agent, day and model. With --by, show what it has bought."""
    if csv and common.as_json:
        raise InvalidInput("give --csv or --json, not both")
    async with common.connect() as controller:
        if by is None:
            spent = await controller.spend(agents, days=days)
            _show(common, Spend if csv else None, spent, _by_day(spent))
        else:
            costs = await controller.spend_by(by, agents, days=days)
            _show(common, Cost if csv else None, costs, _by_cost(costs))


def _show(
    common: Common, csv_of: type | None, rows: list[Spend] | list[Cost], lines: list[str]
) -> None:
    if csv_of:
        say_text(as_csv(csv_of, rows).removesuffix("\n"))
    else:
        common.show(rows, *lines or _NOTHING)


def _by_day(found: list[Spend]) -> list[str]:
    rows = [(one.agent, str(one.day), one.model, dollars(one.usd)) for one in found]
    if len(rows) > 1:
        rows.append(("total", "", "", dollars(sum(one.usd for one in found))))
    return table(("AGENT", "DAY", "MODEL", "SPENT"), rows)


def _by_cost(found: list[Cost]) -> list[str]:
    def usd(amount: float | None) -> str:
        return "" if amount is None else dollars(amount)

    def share(rate: float | None) -> str:
        return "" if rate is None else f"{rate:.0%}"

    rows = [
        (
            *(one.agent, one.project, one.task),
            one.model or ("" if one.agent or one.project or one.task else "(other)"),
            *(one.effort, usd(one.usd), one.turns, usd(one.usd_per_turn)),
            *(share(one.failure_rate), one.parks, share(one.cache_hit_rate)),
            *(one.landed, usd(one.usd_per_landed_task), cut(one.title or "", 40)),
        )
        for one in found
    ]
    names = ("AGENT", "PROJECT", "TASK", "MODEL", "EFFORT", "SPENT", "TURNS", "A TURN", "FAILED")
    return table((*names, "PARKS", "CACHED", "LANDED", "A LANDED TASK", "TITLE"), rows)
