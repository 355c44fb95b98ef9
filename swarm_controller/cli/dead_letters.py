"""Mail that an agent gave up on."""

from typing import Annotated

import typer

from swarm_controller.cli.app import Common, app, command, take_common_in
from swarm_controller.cli.arguments import Agents, SomeAgents
from swarm_controller.cli.controls import report_interruptions
from swarm_controller.cli.tables import cut, local_time, table
from swarm_host.terminal import say_text

Numbers = Annotated[list[int], typer.Argument(metavar="ID...", help="As `list` shows them.")]

dead_letters = typer.Typer(rich_markup_mode=None)
app.add_typer(dead_letters, name="dead-letters")


@command("list", group=dead_letters)
async def list_dead(common: Common, agents: SomeAgents = None) -> None:
    """List dead letters."""
    async with common.connect() as controller:
        found = await controller.dead_letters(agents)
    rows = [
        (one.id, local_time(one.at), one.sender, one.agent, cut(one.text, 40), cut(one.reason))
        for one in found
    ]
    lines = table(("ID", "AT", "FROM", "TO", "TEXT", "REASON"), rows)
    common.show([one.to_json() for one in found], *lines or ["no dead letters"])


@command("show", group=dead_letters)
async def show_dead(common: Common, number: Annotated[int, typer.Argument(metavar="ID")]) -> None:
    """Show one whole."""
    async with common.connect() as controller:
        dead = await controller.dead_letter(number)
    heading = f"from {dead.sender} to {dead.agent}, given up at {local_time(dead.at)}"
    common.show(dead.to_json(), heading, dead.reason, "")
    if not common.as_json:
        say_text(dead.text)


@command(group=dead_letters)
async def replay(common: Common, numbers: Numbers) -> None:
    """Put dead letters back in their mailboxes."""
    async with common.connect() as controller:
        for dead in [await controller.dead_letter(number) for number in dict.fromkeys(numbers)]:
            message_id = await controller.replay_dead_letter(dead.id)
            common.show(
                {"id": dead.id, "agent": dead.agent, "message_id": message_id},
                f"replayed {dead.id} to {dead.agent} as {message_id}",
            )


@command(group=dead_letters)
async def drop(common: Common, numbers: Numbers) -> None:
    """Delete dead letters for good."""
    async with common.connect() as controller:
        for dead in [await controller.dead_letter(number) for number in dict.fromkeys(numbers)]:
            await controller.drop_dead_letter(dead.id)
            common.show({"id": dead.id, "dropped": True}, f"dropped {dead.id}")


@command(group=dead_letters)
async def set_aside(common: Common, agents: Agents) -> None:
    """Make dead letters of the mail that keeps an agent parked, so that other mail goes on."""
    async with common.connect() as controller:
        report_interruptions(common, await controller.set_aside(agents))


take_common_in(dead_letters, "Read, replay or drop mail that an agent gave up on.", list_dead)
