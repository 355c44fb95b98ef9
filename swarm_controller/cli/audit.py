"""Who changed what."""

from contextlib import aclosing
from datetime import timedelta
from typing import Annotated

import typer

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import Follow, SomeAgents, parse_since
from swarm_controller.cli.tables import cut, local_time
from swarm_host.terminal import note
from swarm_wire.audit_log import AuditRecord
from swarm_wire.codec import encode
from swarm_wire.names import listed

_MAX_FIELDS = 8


@command(stays=True)
async def audit(
    common: Common,
    agents: SomeAgents = None,
    since: Annotated[
        str | None,
        typer.Option(
            help="How far back (10m, 7d), or from when (2026-12-24T18:00); by default, all."
        ),
    ] = None,
    follow: Follow = False,
) -> None:
    """Show who changed what, and when."""
    age = timedelta.max if since is None else parse_since(since)
    is_empty = True
    async with (
        common.connect() as controller,
        aclosing(controller.audit(agents, since=age, follow=follow)) as records,
    ):
        async for record in records:
            common.show(record, _line(record))
            is_empty = False
    if is_empty:
        note(f"no record names {cut(agents)}" if agents else "nothing was recorded in that time")


def _line(record: AuditRecord) -> str:
    what = cut(record.about, 100) if record.about else listed(record.agents, 5)
    before, after = record.before or {}, record.after or {}
    changes = [
        f"{name} " + " -> ".join(_shown(side[name]) for side in (before, after) if name in side)
        for name in {**before, **after}
    ]
    rest = [f"and {len(changes) - _MAX_FIELDS} more"] * (len(changes) > _MAX_FIELDS)
    change = ", ".join([*changes[:_MAX_FIELDS], *rest])
    line = f"{local_time(record.at)}  {record.by}  {record.action}  {what}"
    return f"{line}: {change}" if change else line


def _shown(value: object) -> str:
    if value is None:
        return "none"
    return cut(value if isinstance(value, str) else encode(value).decode(), 100)
