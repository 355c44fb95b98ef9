"""Running a swarm, and looking at one that runs."""

from typing import Annotated

import anyio
import typer

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import SomeAgents
from swarm_controller.cli.tables import cut, local_time, table
from swarm_controller.connection import Access
from swarm_controller.status import AgentStatus
from swarm_host.layout import SwarmDir
from swarm_host.lifetime import until_signalled
from swarm_host.terminal import log_to_stderr, note
from swarm_wire.agent_inference import Source
from swarm_wire.agent_state import Header, TurnState
from swarm_wire.money import dollars

NatsServer = Annotated[str | None, typer.Option(metavar="PATH", help="The nats-server to run.")]


@command()
async def up(
    common: Common,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The broker's port; 0 is any free one.")
    ] = None,
    http_port: Annotated[int | None, typer.Option(min=0, max=65535, hidden=True)] = None,
    nats_server: NatsServer = None,
) -> None:
    """Run the broker and the local agents, until Ctrl-C."""
    from swarm_controller.up import running_swarm

    log_to_stderr(as_json=common.as_json)
    swarm = SwarmDir.find(common.swarm_dir)
    hurry = anyio.Event()

    async def run() -> None:
        async with running_swarm(
            swarm, port=port, nats_server=nats_server, json_logs=common.as_json, hurry=hurry
        ) as applied:
            for warning in applied.warnings:
                note(f"warning: {warning}")
            if http_port:
                note("warning: this release serves no HTTP, so --http-port has no effect")
            common.show(
                _as_json(Access.local(swarm)) | {"agents": applied.agents},
                f"The swarm in {swarm.root} is up at {swarm.url()}. Ctrl-C stops it.",
            )
            await anyio.sleep_forever()

    await until_signalled(run, again=hurry.set)


@command()
async def demo(common: Common, nats_server: NatsServer = None) -> None:
    """Show a throwaway swarm on the offline model. It needs no key."""
    from swarm_controller.cli.demo import run_demo

    await until_signalled(lambda: run_demo(nats_server, as_json=common.as_json))


@command()
async def info(common: Common) -> None:
    """Say how to reach the swarm. It fails until the swarm is ready."""
    async with common.connect() as controller:
        await controller.agents()
    access = _as_json(Access.find(common.swarm_dir, common.url, common.key_file))
    common.show(access, *(f"{name}: {value}" for name, value in access.items()))


@command()
async def status(common: Common, agents: SomeAgents = None) -> None:
    """Show each agent's state, and what it runs on."""
    async with common.connect() as controller:
        statuses = await controller.status(agents)
    heading = ("AGENT", "STATE", "MODEL", "EFFORT", "MAIL", "SUBAGENTS", "TODAY", "HIVE", "NOTE")
    common.show([one.to_json() for one in statuses], *table(heading, list(map(_row, statuses))))
    if not statuses and not common.as_json:
        note("The swarm has no agents. Add one with `swarm-controller add-agent NAME`.")


def _as_json(access: Access) -> dict[str, object]:
    return {"url": access.url(), "key_file": str(access.key_file), "dir": str(access.swarm.root)}


def _row(status: AgentStatus) -> tuple[object, ...]:
    header, requested = status.header, status.requested
    notes = [
        header.reason,
        header.until and f"until {local_time(header.until)}",
        _pause_pending(status),
        header.notice,
        header.settings_stale and f"on its last good settings: {header.settings_stale}",
        status.mailbox_shut and "its mailbox is shut; run `apply`",
        status.dead_letters and f"{status.dead_letters} dead letter(s)",
        header.next_firing and f"next firing {local_time(header.next_firing)}",
    ]
    return (
        header.agent,
        header.turn_state,
        _setting(header.model, header.model_source, requested.model),
        _setting(header.effort, header.effort_source, requested.effort),
        status.pending,
        _subagents(status.header),
        _spend(status),
        header.hive,
        "; ".join(str(note) for note in notes if note),
    )


def _setting(effective: str | None, source: Source | None, requested: str | None) -> str:
    shown = f"{effective} ({source})" if effective else "-"
    if requested != (effective if source is Source.SWARM else None):
        return f"{shown} -> {requested or 'unset'}"
    return shown


def _pause_pending(status: AgentStatus) -> str | None:
    if status.requested_pause == (status.header.turn_state == TurnState.PAUSED):
        return None
    return "a pause is requested" if status.requested_pause else "it is about to resume"


def _subagents(header: Header) -> object:
    most, models = header.max_subagents, header.subagent_models
    if most is None and models is None:
        return header.subagents
    count = f"{header.subagents or 0}" + ("" if most is None else f" of {most}")
    return count if models is None else f"{count} ({cut(','.join(models), 40) or 'no model'})"


def _spend(status: AgentStatus) -> str:
    budget, requested = status.header.budget_usd, status.requested_budget_usd
    if budget is None and requested is None and not status.spend_today_usd:
        return ""
    shown = dollars(status.spend_today_usd) + ("" if budget is None else f" of {dollars(budget)}")
    if requested != budget:
        return f"{shown} -> {'no budget' if requested is None else dollars(requested)}"
    return shown
