"""The tables of `swarm.toml` that describe servers: `[broker]` and `[dashboard]`."""

import ipaddress
import re
from contextlib import suppress
from typing import Annotated, Literal

from swarm_host.tables import First, PathText, Table, at_most, between, matching, word
from swarm_wire.names import check_name


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _host(text: str) -> str:
    return str(ipaddress.ip_address("127.0.0.1" if word(text) == "localhost" else text.strip()))


def _address(text: str) -> str:
    name = text.strip().lower()
    with suppress(ValueError):
        name = str(ipaddress.ip_address(name))
        if name not in ("0.0.0.0", "::"):
            return name
    if not re.fullmatch(
        r"(?=.{1,253}$)(?!.*(^|\.)\d+$)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*", name
    ):
        raise ValueError(f"{text[:80]!r} is not a machine's name or IP address; give no port")
    return name


def _origin(text: str) -> str:
    """Spelt as a browser spells it in `Origin`."""
    url = text.strip().lower().removesuffix("/")
    if not re.fullmatch(r"https?://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?", url):
        raise ValueError(f"{text[:80]!r} is not like https://swarm.example.org, with no path")
    return url.removesuffix(":443" if url.startswith("https") else ":80")


Host = Annotated[str, _host]
Address = Annotated[str, _address]
Port = Annotated[int, between(0, 65535)]
FixedPort = Annotated[int, between(1, 65535)]
NodeName = Annotated[str, lambda name: check_name(name, "node")]


class NodeConfig(Table, frozen=True):
    address: Address
    port: FixedPort | None = None
    cluster_port: FixedPort = 6222
    dir: PathText | None = None


class BrokerConfig(Table, frozen=True):
    host: Host = "127.0.0.1"
    port: Port = 4222
    sync_interval: Annotated[
        str, First(word), matching(r"always|[1-9]\d{0,5}(ms|s|m)", '"always" or "2m"')
    ] = "always"
    max_storage_mb: Annotated[int, between(4, 2**30)] | None = None
    tls: bool = False
    addresses: Annotated[list[Address], at_most(16)] = []
    allow_plaintext: bool = False
    replicas: Literal[1, 3, 5] = 1
    nodes: Annotated[dict[NodeName, NodeConfig], at_most(9)] = {}

    def __post_init__(self) -> None:
        self._check_encryption()
        self._check_nodes()

    def _check_encryption(self) -> None:
        if not (is_loopback(self.host) or self.tls or self.allow_plaintext):
            raise ValueError(
                f"on {self.host}, mail would cross the network unencrypted; set tls = true, "
                "or if you trust that network, allow_plaintext = true"
            )

    def _check_nodes(self) -> None:
        if not self.nodes:
            return
        if not 1 < self.replicas <= len(self.nodes):
            raise ValueError("a cluster needs replicas = 3 (or 5), and at least that many nodes")
        taken = set()
        for name, node in self.nodes.items():
            if is_loopback(self.host) and not is_loopback(node.address):
                raise ValueError(
                    f'nobody could reach {name} at {node.address}; set host = "0.0.0.0"'
                )
            for port in (node.port or self.port, node.cluster_port):
                if not port or (node.address, port) in taken:
                    raise ValueError(f"{name} needs a port and a cluster_port of its own")
                taken.add((node.address, port))


class DashboardConfig(Table, frozen=True):
    host: Host = "127.0.0.1"
    port: Port | None = None
    url: Annotated[str, _origin] | None = None
    allow_plaintext: bool = False

    def __post_init__(self) -> None:
        if not (is_loopback(self.host) or self.allow_plaintext):
            raise ValueError(
                f"on {self.host}, its tokens would cross the network unencrypted; use a tunnel "
                "or a proxy, or if you trust that network, set allow_plaintext = true"
            )
