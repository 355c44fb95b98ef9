"""`up`: the broker and the local agents as children of this process, and `serve` inside it."""

import logging
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace

import anyio

from swarm_controller.broker import files
from swarm_controller.broker.nodes import local_url, nodes_of
from swarm_controller.broker.process import running_server
from swarm_controller.dashboard.site import opened
from swarm_controller.doctor import readiness
from swarm_controller.install.nats_server import find_nats_server
from swarm_controller.members import applying
from swarm_controller.members.config_edit import NEW_FILE
from swarm_controller.run.down import obeying_down
from swarm_controller.run.local_agents import LocalAgents
from swarm_controller.run.serve import serving
from swarm_controller.store.access import Access
from swarm_controller.store.provisioning import Applied
from swarm_host.config.loading import config_text, load_config, parse_config
from swarm_host.files import write_text
from swarm_host.layout import SwarmDir
from swarm_host.lifetime import task_group
from swarm_host.locks import locked
from swarm_wire.errors import SwarmError

_log = logging.getLogger(__name__)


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
    on_down: Callable[[], None] | None = None,
) -> AsyncIterator[Applied]:
    """Enters once the broker is ready. `environment` replaces ours for the agents.

    Once `hurry` is set, an agent that is stopped gets no time to finish its turn. `on_down` is
    called when `down` asks for a stop; without it, `down` is refused.
    """
    config = load_config(swarm.config)
    if config.broker.replicas > 1:
        raise SwarmError("`up` runs one server", "for a cluster use `broker --node` and `serve`")
    for problem in readiness.room(config):
        _log.warning("the swarm may not fit: %s", problem)
    hurry = hurry or anyio.Event()
    with (
        locked(swarm.up_lock, f"`up` or `broker` is already running for {swarm.root}"),
        obeying_down(swarm, on_down, hurry.set) if on_down else nullcontext(),
    ):
        (node,) = nodes_of(swarm, config.broker, port)
        node.listen.free("--port")
        binary = await find_nats_server(nats_server)
        # Before the broker, so that `info` never succeeds without the dashboard's address.
        async with opened(swarm, config.dashboard, http_port) as site:
            if not swarm.config.exists():
                write_text(swarm.config, NEW_FILE)
            server_config = files.write(swarm, config, node)
            write_text(swarm.url_file, local_url([node], config.broker))
            swarm.applied_config.unlink(missing_ok=True)
            async with running_server(binary, server_config, node.listen, len(config.agents)):
                access = Access.local(swarm)
                async with applying.membership_lock(access):
                    text = config_text(swarm.config)
                    applied = await applying.apply(access, text, parse_config(text, swarm.config))
                async with serving(access, site, applied.draining), task_group() as tasks:
                    agents = LocalAgents(swarm, tasks, environment, json_logs, hurry)
                    tasks.start_soon(agents.follow)
                    unready = readiness.warnings(config, swarm, environment or os.environ)
                    yield replace(applied, warnings=[*applied.warnings, *unready])
