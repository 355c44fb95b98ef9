"""Mail that no turn has handled yet."""

from typing import Annotated

import typer

from swarm_controller.cli.app import Common, app, command, take_common_in
from swarm_controller.cli.arguments import SomeAgents
from swarm_controller.cli.tables import cut, local_time, table
from swarm_host.terminal import note
from swarm_wire.errors import InvalidInput

mail = typer.Typer(rich_markup_mode=None)
app.add_typer(mail, name="mail")


@command("list", group=mail)
async def list_mail(common: Common, agents: SomeAgents = None) -> None:
    """List waiting mail, with what a running turn has taken. --json has the whole texts."""
    async with common.connect() as controller:
        found = await controller.waiting_mail(agents)
    rows = [
        (
            *(one.id, local_time(one.at), "a guest" if one.guest else one.sender, one.agent),
            *(one.mode, cut(" ".join(one.body[:1000].split()), 60)),
        )
        for one in found
    ]
    common.show(
        found, *table(("ID", "AT", "FROM", "TO", "MODE", "TEXT"), rows) or ["no mail waits"]
    )


@command(group=mail)
async def drop(
    common: Common,
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID...", help="As `list` shows them.")
    ] = None,
    all_of: Annotated[
        str | None, typer.Option("--all", metavar="AGENTS", help="All that waits for these.")
    ] = None,
) -> None:
    """Delete waiting mail for good."""
    if bool(ids) == (all_of is not None):
        raise InvalidInput("give either the ids of the mail, or --all AGENTS")
    async with common.connect() as controller:
        dropped = await (
            controller.drop_mail(*ids) if ids else controller.drop_all_mail(all_of or "")
        )
        for one in dropped:
            result = {"id": one.id, "agent": one.agent, "dropped": True}
            common.show(result, f"{one.agent}: dropped {one.id}")
        if not dropped:
            return note("no mail waits")
        for status in await controller.status({one.agent for one in dropped}):
            if status.header.in_turn or status.header.subagents:
                name = status.header.agent
                note(f"warning: work that {name} has begun goes on; `interrupt {name}` ends it")
    return None


take_common_in(mail, "List or drop mail that waits for an agent.", list_mail)
