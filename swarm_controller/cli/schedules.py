"""Mail that comes on time."""

from datetime import datetime, timedelta
from typing import Annotated

import msgspec
import typer

from swarm_controller.cli.app import Common, app, command, take_common_in
from swarm_controller.cli.arguments import Agents, SomeAgents, duration, text_or_stdin
from swarm_controller.cli.tables import cut, local_time, table
from swarm_controller.views.schedules import ScheduleEntry, named_among
from swarm_wire.agent_schedules import Schedule
from swarm_wire.errors import InvalidInput

Name = Annotated[str, typer.Argument(help="As `list` shows it.")]

schedule = typer.Typer(rich_markup_mode=None)
app.add_typer(schedule, name="schedule")


@command(group=schedule)
async def add(
    common: Common,
    agents: Agents,
    text: Annotated[str, typer.Argument(help="The message; - reads it from standard input.")],
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Once: 2027-01-04T09:00, or 2h from now.")
    ] = None,
    every: Annotated[
        str | None, typer.Option(metavar="INTERVAL", help="Such as 30m, 6h or 1d, from now.")
    ] = None,
    cron: Annotated[str | None, typer.Option(metavar="LINE", help="'30 9 * * mon-fri'")] = None,
    tz: Annotated[
        str, typer.Option(metavar="ZONE", help="For --cron and --at, such as Europe/Berlin.")
    ] = "UTC",
    name: Annotated[str | None, typer.Option(help="By default, a random one.")] = None,
) -> None:
    """Add a schedule."""
    text = text_or_stdin(text)  # First: while it waits, the broker's pings would go unanswered.
    once = None if at is None else _moment(at)
    interval = None if every is None else _interval(every)
    async with common.connect() as controller:
        entries = await controller.add_schedule(
            agents, text, name=name, at=once, every=interval, cron=cron, tz=tz
        )
    for entry in entries:
        first = f"first at {_next(entry)}"
        common.show(
            entry.to_json(), f"{entry.agent}: {entry.name}, {_when(entry.schedule)}, {first}"
        )


@command("list", group=schedule)
async def list_schedules(common: Common, agents: SomeAgents = None) -> None:
    """List schedules, with times in this machine's zone."""
    async with common.connect() as controller:
        entries = await controller.schedules(agents)
    rows = [
        (
            *(one.agent, one.name, _when(one.schedule), _next(one)),
            *(one.last_fired and local_time(one.last_fired), cut(one.schedule.text, 60)),
        )
        for one in entries
    ]
    lines = table(("AGENT", "NAME", "WHEN", "NEXT", "LAST", "TEXT"), rows)
    common.show([one.to_json() for one in entries], *lines or ["no schedules"])


@command(group=schedule)
async def remove(common: Common, agents: Agents, name: Name) -> None:
    """Remove a schedule."""
    async with common.connect() as controller:
        for entry in await controller.remove_schedule(agents, name):
            removed = {"agent": entry.agent, "name": entry.name, "removed": True}
            common.show(removed, f"{entry.agent}: removed {entry.name}")


@command(group=schedule)
async def fire(common: Common, agents: Agents, name: Name) -> None:
    """Send a schedule's text now. Its own times stay as they are."""
    async with common.connect() as controller:
        for entry in named_among(await controller.schedules(agents), name):
            receipt = await controller.fire_schedule(entry.agent, entry.name)
            common.show(
                {"agent": entry.agent, "name": entry.name, **msgspec.structs.asdict(receipt)},
                f"{entry.agent} has {receipt.message_id} ({receipt.recipient_state})",
            )


take_common_in(schedule, "Have agents get mail once, at an interval, or by cron.", list_schedules)


def _interval(text: str) -> timedelta:
    if (interval := duration(text)) is None:
        raise InvalidInput(f"{text[:80]!r} is no interval", "give one like 90s, 30m, 6h or 1d")
    return interval


def _moment(text: str) -> datetime | timedelta:
    try:
        return duration(text) or datetime.fromisoformat(text.strip().upper())
    except ValueError:
        problem = f"{text[:80]!r} is no time; give one like 2027-01-04T09:00, or a wait like 2h"
        raise InvalidInput(problem) from None


def _when(schedule: Schedule) -> str:
    if seconds := schedule.every_seconds:
        units = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
        return next(f"every {seconds // size}{unit}" for unit, size in units if seconds % size == 0)
    return f"cron '{schedule.cron}' in {schedule.tz}" if schedule.cron else "once"


def _next(entry: ScheduleEntry) -> str:
    return local_time(entry.next, zone=True) if entry.next else "never"
