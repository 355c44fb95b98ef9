"""The servers that make up a broker, and the folder of files that each one reads."""

import ipaddress
import socket
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from swarm_controller.broker.address import Address
from swarm_host.config.servers import BrokerConfig
from swarm_host.layout import SwarmDir
from swarm_wire.errors import BrokerAway, InvalidInput, SwarmError
from swarm_wire.names import suggest


@dataclass(frozen=True)
class Node:
    name: str | None
    """None for a server that stands alone."""
    folder: Path
    """Where its files are written."""
    home: Path
    """Where it finds them and keeps its data, which may be on another machine."""
    listen: Address
    reached_at: Address
    cluster_port: int | None = None

    def here(self) -> "Node":
        """As it is when it runs on this machine."""
        return replace(self, home=self.folder)


def nodes_of(swarm: SwarmDir, broker: BrokerConfig, port: int | None = None) -> list[Node]:
    """`port` is in place of `swarm.toml`'s, and 0 is any that is free."""
    if broker.nodes and port is not None:
        raise InvalidInput("a cluster's ports are set in swarm.toml", "leave --port out")
    if broker.nodes:
        return [_of_cluster(swarm, broker, name) for name in broker.nodes]
    if broker.replicas > 1:
        raise SwarmError(f"replicas = {broker.replicas} needs a cluster", "list its [broker.nodes]")
    listen = Address(broker.host, broker.port if port is None else port)
    listen = listen if listen.port else listen.free("--port")
    own = socket.gethostname() if ipaddress.ip_address(broker.host).is_unspecified else broker.host
    reached_at = Address((*broker.addresses, own.lower())[0], listen.port)
    return [Node(None, swarm.broker, swarm.broker, listen, reached_at)]


def settled_nodes(swarm: SwarmDir, broker: BrokerConfig, port: int | None = None) -> list[Node]:
    """Keeps a port that was once chosen, since a broker may be on it."""
    if not broker.nodes and (broker.port if port is None else port) == 0:
        with suppress(BrokerAway, ValueError):  # It may last have been a cluster.
            port = urlsplit(swarm.url()).port
    return nodes_of(swarm, broker, port)


def named(nodes: list[Node], name: str | None) -> Node:
    names = [node.name for node in nodes if node.name]
    for node in nodes:
        if node.name == (name and name.strip().lower()):
            return node
    if name is None:
        raise InvalidInput("the broker is a cluster", f"give --node {' or '.join(names)}")
    raise SwarmError(f"[broker.nodes] has no {name[:80]!r}", suggest(name, names))


def local_url(nodes: list[Node], broker: BrokerConfig) -> str:
    """For commands on this machine."""
    return nodes[0].listen.url(_scheme(broker)) if len(nodes) == 1 else public_url(nodes, broker)


def public_url(nodes: list[Node], broker: BrokerConfig) -> str:
    """For other hives."""
    return ",".join(node.reached_at.url(_scheme(broker)) for node in nodes)


def certified_names(node: Node, broker: BrokerConfig) -> list[str]:
    listening = [] if ipaddress.ip_address(broker.host).is_unspecified else [broker.host]
    return [node.reached_at.host, *broker.addresses, *listening, "localhost", "127.0.0.1", "::1"]


def _scheme(broker: BrokerConfig) -> str:
    return "tls" if broker.tls else "nats"


def _of_cluster(swarm: SwarmDir, broker: BrokerConfig, name: str) -> Node:
    node, folder = broker.nodes[name], swarm.node(name)
    port, home = node.port or broker.port, swarm.root / node.dir if node.dir else folder
    listen, reached_at = Address(broker.host, port), Address(node.address, port)
    return Node(name, folder, home, listen, reached_at, node.cluster_port)
