"""Notifications."""

from typing import Annotated

import typer

from swarm_controller.cli.app import Common, app, command, take_common_in
from swarm_controller.cli.arguments import comma_list
from swarm_controller.cli.tables import table
from swarm_host.layout import SwarmDir
from swarm_host.terminal import warn

notify = typer.Typer(rich_markup_mode=None)
app.add_typer(notify, name="notify")


@command("list", group=notify)
async def list_receivers(common: Common) -> None:
    """List the receivers in effect, with how much waits for each and its last error."""
    from swarm_controller.notify.backlog import Backlog
    from swarm_controller.notify.notifier import config_in_effect
    from swarm_controller.notify.state import read_state
    from swarm_host.config.loading import load_config

    swarm = SwarmDir.find(common.swarm_dir)
    backlogs, found, rows = read_state(swarm).backlogs, [], []
    for name, one in load_config(config_in_effect(swarm)).notify.items():
        backlog = backlogs.get(name, Backlog())
        by = "apprise" if one.apprise else "webhook" if one.webhook else "command"
        waiting, error = len(backlog.waiting), backlog.error
        found.append({"name": name, "by": by, "on": one.on, "waiting": waiting, "error": error})
        rows.append((name, by, ",".join(one.on or ["everything"]), waiting, error))
    heading = ("NAME", "BY", "ON", "WAITING", "ERROR")
    common.show(found, *table(heading, rows) or ["no receiver is in effect"])


@command("test", group=notify)
async def try_each(
    common: Common,
    names: Annotated[str | None, typer.Argument(help="phone or phone,ci; by default all.")] = None,
) -> None:
    """Send a test to each receiver in swarm.toml. It exits 1 if any fails."""
    from swarm_controller.doctor.receivers import unapplied
    from swarm_controller.notify.receivers import try_receivers
    from swarm_host.config.loading import load_config

    swarm = SwarmDir.find(common.swarm_dir)
    trials = await try_receivers(swarm.root, comma_list(names or ""))
    common.show(
        trials, *(f"{one.name}: {'sent' if one.ok else f'failed: {one.error}'}" for one in trials)
    )
    warn(f"{one.text}; {one.mend}" for one in unapplied(swarm, load_config(swarm.config)))
    if not all(one.ok for one in trials):
        raise typer.Exit(1)


@command(group=notify)
async def secret(common: Common, name: str) -> None:
    """Print the secret with which a webhook is signed."""
    from swarm_controller.notify.receivers import webhook_secret

    found = await webhook_secret(name, common.swarm_dir)
    common.show({"name": name.strip().lower(), "secret": found}, found)


take_common_in(notify, "List or try the receivers of notifications.", list_receivers)
