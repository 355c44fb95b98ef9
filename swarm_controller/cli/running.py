"""Running a swarm, and finding one that runs."""

import logging
import sys
import time
from contextlib import AsyncExitStack, nullcontext
from pathlib import Path
from typing import Annotated

import anyio
import typer

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import Timeout
from swarm_controller.cli.counter import showing_count
from swarm_controller.dashboard.site import TokenRole, login_url, opened
from swarm_controller.store.access import Access
from swarm_host.layout import SwarmDir
from swarm_host.lifetime import task_group, until_signalled
from swarm_host.systemd import Notifier
from swarm_host.terminal import log_to_stderr, note, say_json, warn
from swarm_wire.errors import SwarmError

_log = logging.getLogger(__name__)

_PATIENT_SECONDS = 3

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
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Return once it is ready, and leave it running.")
    ] = False,
    ready_fd: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run the broker, the dashboard and the local agents, until Ctrl-C or `down`."""
    swarm = SwarmDir.find(common.swarm_dir)
    hurry, notifier, running = anyio.Event(), Notifier(), anyio.CancelScope()
    if detach:
        given = {"--port": port, "--http-port": http_port, "--nats-server": nats_server}
        options = [f"{flag}={value}" for flag, value in given.items() if value is not None]
        return await _detach(common, swarm, options + ["--json"] * common.as_json)

    from swarm_controller.run.detach import report_ready
    from swarm_controller.run.up import running_swarm

    log_to_stderr(as_json=common.as_json)

    async def run() -> None:
        starting = running_swarm(
            swarm,
            port=port,
            http_port=http_port,
            nats_server=nats_server,
            json_logs=common.as_json,
            hurry=hurry,
            on_down=running.cancel,
        )
        async with AsyncExitStack() as stack:
            stack.enter_context(running)
            with nullcontext() if common.as_json else showing_count():
                applied = await stack.enter_async_context(starting)
            warn(applied.warnings)
            if ready_fd is None:
                common.show(
                    _as_json(Access.local(swarm)) | {"agents": applied.agents},
                    f"The swarm in {swarm.root} is up at {swarm.url()}. Ctrl-C stops it.",
                    _invitation(swarm),
                )
            else:  # Its output is a log, which is no place for the links that log in.
                _log.info("the swarm is up at %s, since %s", swarm.url(), time.strftime("%F %T"))
                report_ready(ready_fd, applied.agents, applied.warnings)
            await notifier.stay_ready()

    return await until_signalled(run, again=hurry.set)


async def _detach(common: Common, swarm: SwarmDir, options: list[str]) -> None:
    from swarm_controller.run.detach import start_detached

    ready = await start_detached(swarm, options)
    warn(ready.warnings)
    facts = {"agents": ready.agents, "pid": ready.pid, "log": str(swarm.up_log)}
    common.show(
        _as_json(Access.local(swarm)) | facts,
        f"The swarm in {swarm.root} is up at {swarm.url()}. `swarm-controller down` stops it.",
        _invitation(swarm),
        f"Log: {swarm.up_log}",
    )


@command()
async def down(
    common: Common,
    now: Annotated[bool, typer.Option("--now", help="Give running turns no time to end.")] = False,
    timeout: Timeout = None,
) -> None:
    """Stop the `up` of this directory as Ctrl-C would, and wait until it has ended."""
    from swarm_controller.run.down import stop_up

    swarm = SwarmDir.find(common.swarm_dir)

    async def say_why_it_waits() -> None:
        await anyio.sleep(_PATIENT_SECONDS)
        note("`up` is still stopping" + "; `down --now` cuts its running turns short" * (not now))

    with anyio.move_on_after(timeout) as waiting:
        async with task_group() as tasks:
            tasks.start_soon(say_why_it_waits)
            stopped = await stop_up(swarm, now=now)
    if waiting.cancelled_caught:
        raise SwarmError(f"`up` was asked to stop, but has not ended within {timeout:g} s")
    common.show(
        {"dir": str(swarm.root), "stopped": stopped},
        f"The swarm in {swarm.root} is down."
        if stopped
        else f"No `up` is running for {swarm.root}.",
    )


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
    """Run only the dashboard and the notifications, for a broker elsewhere, until Ctrl-C."""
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
