"""Running a swarm, and finding one that runs."""

import sys
from contextlib import AsyncExitStack, nullcontext
from pathlib import Path
from typing import Annotated

import anyio
import typer

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.counter import showing_count
from swarm_controller.dashboard.site import TokenRole, login_url, opened
from swarm_controller.store.access import Access
from swarm_host.layout import SwarmDir
from swarm_host.lifetime import until_signalled
from swarm_host.systemd import Notifier
from swarm_host.terminal import log_to_stderr, say_json, warn

NatsServer = Annotated[str | None, typer.Option(metavar="PATH", help="The nats-server to run.")]
Port = Annotated[
    int | None, typer.Option(min=0, max=65535, help="The broker's port; 0 is any free one.")
]
NodeName = Annotated[str | None, typer.Option(metavar="NAME", help="One of [broker.nodes].")]
HttpPort = Annotated[
    int | None, typer.Option(min=0, max=65535, help="The dashboard's port; 0 is any free one.")
]


@command(stays=True)
async def up(
    common: Common,
    port: Port = None,
    http_port: HttpPort = None,
    nats_server: NatsServer = None,
) -> None:
    """Run the broker, the dashboard and the local agents, until Ctrl-C."""
    from swarm_controller.run.up import running_swarm

    log_to_stderr(as_json=common.as_json)
    swarm = SwarmDir.find(common.swarm_dir)
    hurry, notifier = anyio.Event(), Notifier()

    async def run() -> None:
        starting = running_swarm(
            swarm,
            port=port,
            http_port=http_port,
            nats_server=nats_server,
            json_logs=common.as_json,
            hurry=hurry,
        )
        async with AsyncExitStack() as stack:
            with nullcontext() if common.as_json else showing_count():
                applied = await stack.enter_async_context(starting)
            warn(applied.warnings)
            common.show(
                _as_json(Access.local(swarm)) | {"agents": applied.agents},
                f"The swarm in {swarm.root} is up at {swarm.url()}. Ctrl-C stops it.",
                _invitation(swarm),
            )
            await notifier.stay_ready()

    await until_signalled(run, again=hurry.set)


@command(stays=True)
async def broker(
    common: Common,
    node: NodeName = None,
    port: Port = None,
    nats_server: NatsServer = None,
    tls_dir: Annotated[
        Path | None, typer.Option(help="Holds ca.crt, node.crt and node.key, made elsewhere.")
    ] = None,
) -> None:
    """Run only the broker, or one node of it, until Ctrl-C."""
    from swarm_controller.broker.process import greets
    from swarm_controller.run.lone_broker import running_node

    log_to_stderr(as_json=common.as_json)
    swarm, notifier = SwarmDir.find(common.swarm_dir), Notifier()

    async def run() -> None:
        async with running_node(swarm, node, port, nats_server, tls_dir) as running:
            common.show({"url": swarm.url()}, f"The broker listens on {running.listen}.")
            await notifier.stay_ready(lambda: greets(running.listen))

    await until_signalled(run)


@command()
async def broker_config(
    common: Common,
    node: NodeName = None,
    port: Port = None,
    write: Annotated[
        bool, typer.Option("--write", help="Write files, which `apply` then keeps current.")
    ] = False,
) -> None:
    """Print the config for a nats-server that you run. For a cluster, write each node's."""
    from swarm_controller.broker.keyring import public_keys
    from swarm_host.config.loading import load_config

    if write and node:
        raise typer.BadParameter("--write is for every node; leave --node out")
    swarm = common.access().swarm
    config = load_config(swarm.config)
    if write or (config.broker.nodes and not node):
        written = list(map(str, await common.membership().write_broker_config(port=port)))
        common.show({"files": written}, *written)
    else:
        text = await common.membership().broker_config(port=port, node=node)
        if common.as_json:
            say_json({"config": text})
        else:
            print(text, end="")
    warn(public_keys(swarm, config).warnings)


@command(stays=True)
async def serve(common: Common, http_port: HttpPort = None) -> None:
    """Run only the dashboard, for a broker that runs elsewhere, until Ctrl-C."""
    from swarm_controller.run.serve import serving
    from swarm_host.config.loading import load_config

    log_to_stderr(as_json=common.as_json)
    access = common.access()
    access.link()  # Raises if there is no swarm to serve, before any token is written.
    config, notifier = load_config(access.swarm.config).dashboard, Notifier()

    async def run() -> None:
        async with opened(access.swarm, config, http_port) as site, serving(access, site):
            common.show(_as_json(access), _invitation(access.swarm))
            await notifier.stay_ready()

    await until_signalled(run)


@command(stays=True)
async def demo(common: Common, http_port: HttpPort = 0, nats_server: NatsServer = None) -> None:
    """Show a throwaway swarm on the offline model. It needs no key."""
    from swarm_controller.cli.demo import run_demo

    await until_signalled(lambda: run_demo(nats_server, http_port, as_json=common.as_json))


@command()
async def info(common: Common) -> None:
    """Say how to reach the swarm and its dashboard. It fails until the swarm is ready."""
    async with common.connect() as controller:
        await controller.agents()
    access = _as_json(common.access())
    common.show(access, *(f"{name}: {value or 'not running'}" for name, value in access.items()))


def _as_json(access: Access) -> dict[str, object]:
    own_ca = access.url().startswith("tls://") and access.swarm.ca_certificate.exists()
    return {
        "url": access.url(),
        **({"ca_file": str(access.swarm.ca_certificate)} if own_ca else {}),
        "key_file": str(access.key_file),
        "dir": str(access.swarm.root),
        "dashboard": login_url(access.swarm, TokenRole.OPERATOR),
        "dashboard_read_only": login_url(access.swarm, TokenRole.VIEWER),
    }


def _invitation(swarm: SwarmDir) -> str:
    url = login_url(swarm, TokenRole.OPERATOR) or ""
    if sys.stdout.isatty():  # Otherwise the token would end up in a log.
        return f"Dashboard: {url}"
    return f"Dashboard: {url.partition('?')[0]} (`swarm-controller info` gives a link that logs in)"
