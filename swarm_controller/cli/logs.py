"""What has happened, as a line for each event."""

from contextlib import aclosing

import msgspec

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import Follow, Since, SomeAgents, parse_since
from swarm_controller.cli.tables import cut, local_time
from swarm_controller.views.logs import LogEntry
from swarm_host.lifetime import until_signalled
from swarm_host.terminal import keep_pace, until_printed
from swarm_wire.money import dollars


@command(stays=True)
async def logs(
    common: Common,
    agents: SomeAgents = None,
    follow: Follow = False,
    since: Since = "1d",
) -> None:
    """Show each message's life, and each turn, in a line each. `transcript` has the whole texts."""
    age = parse_since(since)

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
