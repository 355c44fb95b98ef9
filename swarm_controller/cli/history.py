"""What has happened: events and dead letters."""

from contextlib import aclosing, suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated

import msgspec
import typer

from swarm_controller.cli.app import Common, app, command, take_common_in
from swarm_controller.cli.arguments import Agents, SomeAgents, duration
from swarm_controller.cli.controls import report_interruptions
from swarm_controller.cli.tables import cut, local_time, table
from swarm_controller.logs import LogEntry
from swarm_host.lifetime import until_signalled
from swarm_host.terminal import printable
from swarm_wire.errors import InvalidInput
from swarm_wire.money import dollars

Numbers = Annotated[list[int], typer.Argument(metavar="ID...", help="As `list` shows them.")]


@command()
async def logs(
    common: Common,
    agents: SomeAgents = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until Ctrl-C.")] = False,
    since: Annotated[
        str, typer.Option(help="How far back (90s, 10m, 2h, 7d), or from when (2026-12-24T18:00).")
    ] = "1d",
) -> None:
    """Show each message's life, and each turn."""
    age = _age(since)

    async def show() -> None:
        async with (
            common.connect() as controller,
            aclosing(controller.logs(agents, since=age, follow=follow)) as entries,
        ):
            async for entry in entries:
                common.show(
                    {"agent": entry.agent, **msgspec.to_builtins(entry.event)}, _line(entry)
                )

    await until_signalled(show)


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
        print(printable(dead.text))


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


def _age(since: str) -> timedelta:
    if (age := duration(since)) is not None:
        return age
    with suppress(ValueError, OverflowError):
        return datetime.now(UTC) - datetime.fromisoformat(since.strip()).astimezone()
    raise InvalidInput(f"--since takes an age like 10m or a time like 2026-12-24T18:00: {since!r}")


def _line(entry: LogEntry) -> str:
    event = entry.event
    words = [
        local_time(event.at),
        event.subagent or entry.agent,
        event.event,
        event.sender and f"{event.sender} -> {event.to}",
        event.message_id or (event.turn and f"turn {event.turn}"),
        event.mode and event.mode + (f", hop {event.hop}" if event.hop else ""),
        event.model and ", ".join(filter(None, (event.model, event.effort))),
        event.tool,
        event.reason and f"({cut(event.reason)})",
        event.code,
        event.usd and dollars(event.usd),
        event.text and f"| {cut(event.text)}",
    ]
    return "  ".join(str(word) for word in words if word)
