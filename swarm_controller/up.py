"""`up`: the broker and the local agents as children of this process, and `serve` inside it."""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from swarm_controller.address import Address
from swarm_controller.broker import config as broker_config
from swarm_controller.broker.binary import find_nats_server
from swarm_controller.config_edit import NEW_FILE
from swarm_controller.connection import Access
from swarm_controller.dashboard.entrance import opened
from swarm_controller.keyring import public_keys
from swarm_controller.local_agents import LocalAgents
from swarm_controller.membership import Membership
from swarm_controller.provisioning import Applied
from swarm_controller.service import serving
from swarm_controller.supervisor import Child
from swarm_host.config import load_config
from swarm_host.config_schema import SwarmConfig
from swarm_host.files import write_text
from swarm_host.layout import SwarmDir
from swarm_host.lifetime import task_group
from swarm_host.locks import locked
from swarm_wire.errors import BrokerAway, SwarmError

_START_SECONDS = 120
# A refused key is reported by whoever holds it, and each removal causes one.
_WORTH_RELAYING = re.compile(r"\[(WRN|ERR|FTL)\](?!.*authentication error)")


@asynccontextmanager
async def running_swarm(
    swarm: SwarmDir,
    *,
    port: int | None = None,
    http_port: int | None = None,
    nats_server: str | None = None,
    environment: Mapping[str, str] | None = None,
    json_logs: bool = False,
    hurry: anyio.Event | None = None,
) -> AsyncIterator[Applied]:
    """Enters once the broker is ready. `environment` replaces ours for the agents.

    Once `hurry` is set, an agent that is stopped gets no time to finish its turn.
    """
    config = load_config(swarm.config)
    with locked(swarm.up_lock, f"`up` is already running for {swarm.root}"):
        address = broker_config.choose_address(config.broker, port).free("--port")
        binary = await find_nats_server(nats_server)
        # Before the broker, so that `info` never succeeds without the dashboard's address.
        async with opened(swarm, config.dashboard, http_port) as entrance:
            _write_broker_files(swarm, config, address)
            async with _running_broker(binary, swarm) as broker:
                applied = await _apply_once_started(swarm, broker)
                service = serving(Access.local(swarm), entrance, applied.draining)
                async with service, task_group() as tasks:
                    hurry = hurry or anyio.Event()
                    tasks.start_soon(
                        LocalAgents(swarm, tasks, environment, json_logs, hurry).follow
                    )
                    yield applied


def _write_broker_files(swarm: SwarmDir, config: SwarmConfig, address: Address) -> None:
    if not swarm.config.exists():
        write_text(swarm.config, NEW_FILE)
    accounts = broker_config.accounts(config.directory(), public_keys(swarm, config))
    write_text(swarm.broker_accounts, accounts.text)
    server = broker_config.server(swarm, config.broker, address)
    write_text(swarm.broker_config, f"{server}include ./{swarm.broker_accounts.name}\n")
    write_text(swarm.url_file, address.url("nats"))
    swarm.applied_config.unlink(missing_ok=True)


@asynccontextmanager
async def _running_broker(binary: Path, swarm: SwarmDir) -> AsyncIterator[Child]:
    broker = Child(
        "nats-server",
        [str(binary), "--config", str(swarm.broker_config)],
        relay=lambda line: bool(_WORTH_RELAYING.search(line)),
    )

    async def keep_running() -> None:
        # Shielded, so that the agents have said goodbye before the broker goes.
        with anyio.CancelScope(shield=True):
            await broker.keep_running()

    async with task_group() as tasks:
        tasks.start_soon(keep_running)
        try:
            yield broker
        finally:
            with anyio.CancelScope(shield=True):
                await broker.stop()


async def _apply_once_started(swarm: SwarmDir, broker: Child) -> Applied:
    membership = Membership(swarm.root, url=swarm.url(), key_file=swarm.controller_key)
    give_up = anyio.current_time() + _START_SECONDS
    while not broker.exits:
        try:
            return await membership.apply()
        except BrokerAway:
            if anyio.current_time() > give_up:
                raise
            await anyio.sleep(0.05)
    raise SwarmError(f"nats-server did not start: {' '.join(list(broker.last_lines)[-1:])}")
