"""Stopping agents, and whom their subagents may mail."""

from typing import Annotated

import typer

from swarm_controller.actions.interrupts import Interruption
from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import (
    Agents,
    comma_list,
)
from swarm_host.terminal import note

Relations = Annotated[str, typer.Option(metavar="parent,child,sibling,*")]


@command()
async def pause(
    common: Common,
    agents: Agents,
    reason: Annotated[str | None, typer.Option(help="Shown in `status`.")] = None,
) -> None:
    """Stop all work until `resume`. A running turn is cut short, and its mail is kept."""
    async with common.connect() as controller:
        for change in await controller.pause(agents, reason):
            common.show({"agent": change.agent, "paused": True}, f"{change.agent}: paused")


@command()
async def resume(common: Common, agents: Agents) -> None:
    """End a pause, have a parked agent try again now, or let a stopped chain of mail go on."""
    async with common.connect() as controller:
        changes = await controller.resume(agents)
        for status in await controller.status([change.agent for change in changes]):
            agent, budget = status.header.agent, status.requested_budget_usd
            common.show({"agent": agent, "paused": False}, f"{agent}: resumed")
            if budget is not None and status.spend_today_usd >= budget:
                note(f"warning: {agent} has spent today's budget; raise it with `set-budget`")


@command()
async def dismiss(common: Common, agents: Agents) -> None:
    """End the alerts about what is over, such as lost mail or a question that expired."""
    async with common.connect() as controller:
        changes = await controller.dismiss(agents)
    for change in changes:
        common.show({"agent": change.agent, "dismissed": True}, f"{change.agent}: dismissed")


@command()
async def interrupt(common: Common, agents: Agents) -> None:
    """End the running turn and stop all subagents. The turn's mail counts as handled."""
    async with common.connect() as controller:
        report_interruptions(common, await controller.interrupt(agents))


@command()
async def set_subagent_mail(
    common: Common, agents: Agents, allow: Relations = "*", deny: Relations = ""
) -> None:
    """Set whom an agent and its subagents may mail within their tree. A named relation beats *."""
    async with common.connect() as controller:
        changes = await controller.set_subagent_mail(
            agents, allow=comma_list(allow), deny=comma_list(deny)
        )
    for change in changes:
        rules = {
            "allow": change.control.subagent_mail_allow,
            "deny": change.control.subagent_mail_deny,
        }
        words = ", ".join(f"{rule} {','.join(labels) or 'none'}" for rule, labels in rules.items())
        common.show({"agent": change.agent, **rules}, f"{change.agent}: {words}")


def report_interruptions(common: Common, results: list[Interruption]) -> None:
    for one in results:
        if not one.confirmed:
            common.show(one)
            note(f"error: {one.agent} is still {one.turn_state}, and may not have heard; try again")
        else:
            what = "done; it is now" if one.needed else "nothing to do; it is"
            common.show(one, f"{one.agent}: {what} {one.turn_state}")
    if not all(one.confirmed for one in results):
        raise typer.Exit(1)
