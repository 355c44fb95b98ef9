"""What agents are allowed for good."""

from typing import Annotated

import typer

from swarm_controller.cli.app import Common, app, command, take_common_in
from swarm_controller.cli.arguments import Agents, SomeAgents
from swarm_controller.cli.tables import table

grants = typer.Typer(rich_markup_mode=None)
app.add_typer(grants, name="grants")


@command("list", group=grants)
async def list_grants(common: Common, agents: SomeAgents = None) -> None:
    """List the hosts and the permission rules that you have answered `always` to."""
    async with common.connect() as controller:
        found = await controller.grants(agents)
    rows = [(one.agent, one.kind, one.grant) for one in found]
    common.show(found, *table(("AGENT", "KIND", "GRANT"), rows) or ["nothing is granted"])


@command(group=grants)
async def revoke(
    common: Common,
    agents: Agents,
    grant: Annotated[str, typer.Argument(help="As `list` shows it.")],
) -> None:
    """Take one back. A host is refused at once, and a rule from the next turn."""
    async with common.connect() as controller:
        for one in await controller.revoke(agents, grant):
            common.show(one, f"{one.agent}: revoked {one.grant}")


take_common_in(grants, "List or revoke what you have answered `always` to.", list_grants)
