"""Running a swarm, and finding one that runs."""

import sys
from typing import Annotated

import anyio
import typer

from swarm_controller.cli.app import Common, command
from swarm_controller.connection import Access
from swarm_controller.dashboard.entrance import Role, login_url, opened
from swarm_host.layout import SwarmDir
from swarm_host.lifetime import until_signalled
from swarm_host.terminal import log_to_stderr, note

NatsServer = Annotated[str | None, typer.Option(metavar="PATH", help="The nats-server to run.")]
HttpPort = Annotated[
    int | None, typer.Option(min=0, max=65535, help="The dashboard's port; 0 is any free one.")
]


@command()
async def up(
    common: Common,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The broker's port; 0 is any free one.")
    ] = None,
    http_port: HttpPort = None,
    nats_server: NatsServer = None,
) -> None:
    """Run the broker, the dashboard and the local agents, until Ctrl-C."""
    from swarm_controller.up import running_swarm

    log_to_stderr(as_json=common.as_json)
    swarm = SwarmDir.find(common.swarm_dir)
    hurry = anyio.Event()

    async def run() -> None:
        async with running_swarm(
            swarm,
            port=port,
            http_port=http_port,
            nats_server=nats_server,
            json_logs=common.as_json,
            hurry=hurry,
        ) as applied:
            for warning in applied.warnings:
                note(f"warning: {warning}")
            common.show(
                _as_json(Access.local(swarm)) | {"agents": applied.agents},
                f"The swarm in {swarm.root} is up at {swarm.url()}. Ctrl-C stops it.",
                _invitation(swarm),
            )
            await anyio.sleep_forever()

    await until_signalled(run, again=hurry.set)


@command()
async def serve(common: Common, http_port: HttpPort = None) -> None:
    """Run only the dashboard, for a broker that runs elsewhere, until Ctrl-C."""
    from swarm_controller.service import serving
    from swarm_host.config import load_config

    log_to_stderr(as_json=common.as_json)
    access = Access.find(common.swarm_dir, common.url, common.key_file)
    access.link()  # With no swarm to serve, it leaves no token behind.
    config = load_config(access.swarm.config).dashboard

    async def run() -> None:
        async with opened(access.swarm, config, http_port) as entrance, serving(access, entrance):
            common.show(_as_json(access), _invitation(access.swarm))
            await anyio.sleep_forever()

    await until_signalled(run)


@command()
async def demo(common: Common, http_port: HttpPort = 0, nats_server: NatsServer = None) -> None:
    """Show a throwaway swarm on the offline model. It needs no key."""
    from swarm_controller.cli.demo import run_demo

    await until_signalled(lambda: run_demo(nats_server, http_port, as_json=common.as_json))


@command()
async def info(common: Common) -> None:
    """Say how to reach the swarm and its dashboard. It fails until the swarm is ready."""
    async with common.connect() as controller:
        await controller.agents()
    access = _as_json(Access.find(common.swarm_dir, common.url, common.key_file))
    common.show(access, *(f"{name}: {value or 'not running'}" for name, value in access.items()))


def _as_json(access: Access) -> dict[str, object]:
    return {
        "url": access.url(),
        "key_file": str(access.key_file),
        "dir": str(access.swarm.root),
        "dashboard": login_url(access.swarm, Role.OPERATOR),
        "dashboard_read_only": login_url(access.swarm, Role.VIEWER),
    }


def _invitation(swarm: SwarmDir) -> str:
    url = login_url(swarm, Role.OPERATOR) or ""
    if sys.stdout.isatty():  # Otherwise the token would end up in a log.
        return f"Dashboard: {url}"
    return f"Dashboard: {url.partition('?')[0]} (`swarm-controller info` gives a link that logs in)"
