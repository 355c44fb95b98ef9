"""`broker`: only the broker, or one node of it, as a child of this process."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from swarm_controller.broker import files
from swarm_controller.broker.binary import check_fit_for_cluster, version_of
from swarm_controller.broker.keyring import public_keys
from swarm_controller.broker.nodes import Node, local_url, named, nodes_of
from swarm_controller.broker.process import running_server
from swarm_controller.install.nats_server import find_nats_server
from swarm_controller.members import applying
from swarm_controller.store.access import Access
from swarm_host.config.loading import load_config
from swarm_host.files import write_text
from swarm_host.layout import SwarmDir
from swarm_host.locks import locked
from swarm_wire.errors import SwarmError

_log = logging.getLogger(__name__)


@asynccontextmanager
async def running_node(
    swarm: SwarmDir,
    name: str | None,
    port: int | None,
    nats_server: str | None,
    tls_dir: Path | None,
) -> AsyncIterator[Node]:
    """With public keys in `swarm.toml` it needs no secret."""
    if not swarm.config.exists():
        raise SwarmError(f"there is no {swarm.config}", "run `add-agent` first")
    config = load_config(swarm.config)
    nodes = nodes_of(swarm, config.broker, port)
    node = named(nodes, name).here()
    with locked(node.folder / swarm.up_lock.name, f"a broker is already running in {node.folder}"):
        binary = await find_nats_server(nats_server)
        if node.name:
            check_fit_for_cluster(await version_of(binary))
        async with applying.membership_lock(
            Access.local(swarm)
        ):  # Two nodes must not make two CAs.
            server_config = files.write(swarm, config, node, tls_dir and tls_dir.absolute())
            write_text(swarm.url_file, local_url(nodes, config.broker))
            for warning in public_keys(swarm, config).warnings:
                _log.warning("%s", warning)
        async with running_server(binary, server_config, node.listen, len(config.agents)):
            yield node
