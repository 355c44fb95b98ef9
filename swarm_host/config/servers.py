"""The tables of `swarm.toml` that describe servers: `[broker]` and `[dashboard]`."""

import ipaddress
import re
from contextlib import suppress
from typing import Annotated, Literal

from msgspec import Meta

from swarm_host.config.table import PathText, Table, matching, word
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
Port = Annotated[int, Meta(ge=0, le=65535)]
FixedPort = Annotated[int, Meta(ge=1, le=65535)]
NodeName = Annotated[str, lambda name: check_name(name, "node")]


class NodeConfig(Table, frozen=True):
    address: Address
    """The name or the address by which the others reach it."""
    port: FixedPort | None = None
    """For clients; by default the `port` of `[broker]`."""
    cluster_port: FixedPort = 6222
    """For the other nodes."""
    dir: PathText | None = None
    """Where it has its files and its data, on its own machine."""


class BrokerConfig(Table, frozen=True):
    host: Host = "127.0.0.1"
    """The address to listen on."""
    port: Port = 4222
    """0 is any free one."""
    sync_interval: Annotated[
        str, word, matching(r"always|[1-9]\d{0,5}(ms|s|m)", '"always" or "2m"')
    ] = "always"
    """When it syncs to disk. With a time such as `"2m"`, a power cut can lose accepted mail."""
    max_storage_mb: Annotated[int, Meta(ge=4, le=2**30)] | None = None
    """What each server may store. Unlike most keys here, `apply` changes it at once."""
    tls: bool = False
    """Whether clients must use TLS, with the swarm's own CA."""
    addresses: Annotated[list[Address], Meta(max_length=16)] = []
    """The names by which other hives reach it; by default `host`, or this machine's name."""
    allow_plaintext: bool = False
    """Allows a `host` beyond loopback with no `tls`."""
    replicas: Literal[1, 3, 5] = 1
    """How many nodes of a cluster store each message."""
    nodes: Annotated[dict[NodeName, NodeConfig], Meta(max_length=9)] = {}
    """The servers of a cluster, by name."""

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
    """The address to listen on."""
    port: Port | None = None
    """By default 8420, or a free one if that is taken. 0 is any free one, by preference the one
    that it had before. `--http-port` overrides it."""
    url: Annotated[str, _origin] | None = None
    """What people type to reach it through a proxy, such as `"https://swarm.example.org"`."""
    allow_plaintext: bool = False
    """Allows a `host` beyond loopback."""

    def __post_init__(self) -> None:
        if not (is_loopback(self.host) or self.allow_plaintext):
            raise ValueError(
                f"on {self.host}, its tokens would cross the network unencrypted; use a tunnel "
                "or a proxy, or if you trust that network, set allow_plaintext = true"
            )
