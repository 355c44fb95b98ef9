"""What has happened, as a line for each event."""

from contextlib import aclosing, suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated

import msgspec
import typer

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import SomeAgents, duration
from swarm_controller.cli.tables import cut, local_time
from swarm_controller.views.logs import LogEntry
from swarm_host.lifetime import until_signalled
from swarm_host.terminal import keep_pace, until_printed
from swarm_wire.errors import InvalidInput
from swarm_wire.money import dollars


@command(stays=True)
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
                await keep_pace()

    async def show_all() -> None:
        try:
            await show()
        finally:
            await until_printed()

    await until_signalled(show_all)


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
