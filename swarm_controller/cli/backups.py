"""Backups."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.running import NatsServer
from swarm_controller.cli.tables import local_time
from swarm_host.terminal import warn

if TYPE_CHECKING:
    from swarm_controller.members.backups.saving import Backup


@command()
async def backup(
    common: Common,
    file: Path,
    keys: Annotated[bool, typer.Option("--keys", help="Put the secret keys in it too.")] = False,
) -> None:
    """Save members, settings with their history, schedules, spend, waiting mail and events."""
    done = await common.membership().backup(file, keys=keys)
    secrets = "It holds secret keys; guard it." if done.keys else "It holds no keys; see --keys."
    _show(common, done, f"Saved {len(done.agents)} agent(s) to {done.file}. {secrets}")


@command()
async def restore(
    common: Common,
    file: Path,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Even if the swarm has agents.")] = False,
    keep_members: Annotated[
        bool, typer.Option("--keep-members", help="Leave swarm.toml and the keys as they are.")
    ] = False,
    nats_server: NatsServer = None,
) -> None:
    """Put a backup back, into a new directory or a swarm that is running. It deletes no mail."""
    from swarm_controller.members.backups.restoring import SwarmInUse

    async def run(overwrite: bool) -> "Backup":
        return await common.membership().restore(
            file, overwrite=overwrite, keep_members=keep_members, nats_server=nats_server
        )

    try:
        done = await run(yes)
    except SwarmInUse:
        if not sys.stdin.isatty():
            raise
        typer.confirm("There is a swarm here. Put the backup in its place?", abort=True, err=True)
        done = await run(True)
    what = f"{len(done.agents)} agent(s) as of {local_time(done.created)}"
    _show(common, done, f"Restored {what}. The backup holds {'its' if done.keys else 'no'} keys.")


def _show(common: Common, done: "Backup", line: str) -> None:
    warn(done.warnings)
    counts = ", ".join(f"{part} {count}" for part, count in done.messages.items())
    common.show(msgspec.to_builtins(done, enc_hook=str), line, f"Messages written: {counts}.")
