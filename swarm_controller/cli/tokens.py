"""Tokens for the HTTP API."""

from typing import Annotated

import typer

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.tables import table


@command()
async def add_token(
    common: Common,
    name: str,
    scope: Annotated[
        str,
        typer.Option(
            metavar="view|read|send|tasks",
            help="See states and figures; see texts too; send mail and get its answers; or add "
            "tasks and follow them.",
        ),
    ],
    agents: Annotated[
        str | None, typer.Option("--agents", metavar="AGENTS", help="It reaches only these.")
    ] = None,
) -> None:
    """Make a token for the HTTP API, and print it. It cannot be shown again."""
    secret = await common.membership().add_token(name, scope, agents)
    common.show(
        {"name": name.strip().lower(), "scope": scope.strip().lower(), "token": secret}, secret
    )


@command()
async def remove_token(common: Common, name: str) -> None:
    """Revoke a token at once."""
    await common.membership().remove_token(name)
    common.show({"name": name, "removed": True}, f"removed {name}")


@command()
async def tokens(common: Common) -> None:
    """List the tokens that `add-token` has made."""
    found = await common.membership().tokens()
    rows = [(one.name, one.scope, ",".join(one.agents or ["@all"])) for one in found]
    common.show(found, *table(("NAME", "SCOPE", "AGENTS"), rows) or ["no tokens"])
