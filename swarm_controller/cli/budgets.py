"""What agents may spend."""

from typing import TYPE_CHECKING, Annotated

import typer

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import DASHES_ARE_VALUES, Agents, SomeAgents, parse_dollars
from swarm_controller.cli.tables import cut, local_time, table
from swarm_controller.controller import Controller
from swarm_host.terminal import note
from swarm_wire.errors import InvalidInput
from swarm_wire.money import dollars
from swarm_wire.names import listed
from swarm_wire.periods import Period

if TYPE_CHECKING:
    from swarm_controller.views.budgets import Budget


@command(context_settings=DASHES_ARE_VALUES)
async def set_budget(
    common: Common,
    agents: Agents,
    usd: Annotated[str, typer.Argument(metavar="USD", help="Such as 20 or 2.50; none lifts it.")],
    shared: Annotated[bool, typer.Option("--shared", help="One pool for them all.")] = False,
    per: Annotated[
        str | None,
        typer.Option(metavar="|".join(Period), help="Of a shared budget; by default, day."),
    ] = None,
) -> None:
    """Limit what each agent may spend in a day, or what several may spend together.

    @all includes those added later. So does a tag, in a shared budget.
    """
    amount = parse_dollars(usd)
    if not shared and (per or Period.DAY).strip().lower() != Period.DAY:
        raise InvalidInput("an agent's own budget is for a day", "add --shared, even for one agent")
    async with common.connect() as controller:
        if not shared:
            await _set_for_each(common, controller, agents, amount)
        elif amount is None:
            for period in await controller.budgets.lift(agents, per=per):
                lifted = {"name": agents, "per": period, "usd": None}
                common.show(lifted, f"{agents}: no shared budget {period.in_words}")
        else:
            await _share(common, controller, agents, amount, per or Period.DAY)


@command()
async def budgets(common: Common, agents: SomeAgents = None) -> None:
    """List every limit on spend, its use, and when it will run out at this rate."""
    async with common.connect() as controller:
        found = await controller.budgets.list(agents)
    heading = ("BUDGET", "LIMIT", "USED", "AN HOUR", "RUNS OUT", "STARTS AGAIN")
    common.show(found, *table(heading, list(map(_row, found))) or ["no agent has a budget"])


@command()
async def set_timezone(
    common: Common, zone: Annotated[str, typer.Argument(help="Such as Europe/Berlin, or UTC.")]
) -> None:
    """Set where the days, weeks and months of all budgets begin."""
    async with common.connect() as controller:
        name = await controller.set_timezone(zone)
    common.show({"timezone": name}, f"days begin at midnight {name}")


async def _set_for_each(
    common: Common, controller: Controller, agents: str, usd: float | None
) -> None:
    limit = "no budget" if usd is None else f"{dollars(usd)} a day"
    changes = await controller.set_budget(agents, usd)
    for change in changes:
        common.show({"agent": change.agent, "budget_usd": usd}, f"{change.agent}: {limit}")
    if not changes:
        note(f"The swarm has no agents yet. Each that is added gets {limit}.")
    if pooled := [change.agent for change in changes if change.control.allowances]:
        note(f"A shared budget also binds {listed(pooled, 5)}; see `swarm-controller budgets`.")


async def _share(common: Common, controller: Controller, agents: str, usd: float, per: str) -> None:
    pool = await controller.budgets.share(agents, usd, per=per)
    limit = f"{dollars(pool.usd)} {pool.per.in_words}"
    common.show(pool, f"{cut(pool.name)}: {limit}, shared by {len(pool.agents)} agent(s)")
    for other in await controller.budgets.shared():
        if other.name == pool.name and other.per != pool.per:
            also = f"{dollars(other.usd)} {other.per.in_words}"
            note(f"They also share {also}, which `--per {other.per}` changes.")
    if not await controller.is_served():
        note("warning: until `up` or `serve` runs, each agent has only its first allowance")


def _row(one: "Budget") -> tuple[str, ...]:
    name = {"shared": f"{cut(one.name, 40)} (shared)", "task": f"task {one.name}"}.get(one.kind)
    share = f" ({one.used_usd / one.usd:.0%})" if one.usd and one.used_usd else ""
    runs_out = local_time(one.runs_out_at)[:-3] if one.runs_out_at else "-"
    return (
        name or one.name,
        f"{dollars(one.usd)} {one.per.in_words}",
        dollars(one.used_usd) + share,
        dollars(one.usd_an_hour) if one.usd_an_hour else "-",
        "spent" if one.used_usd >= one.usd else runs_out,
        local_time(one.starts_again_at)[:-3] if one.starts_again_at else "never",
    )
