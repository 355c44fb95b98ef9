"""The topology as network namespaces and veth pairs."""

import secrets
import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import permutations

from examples.routing.topology import Link, Topology
from swarm_wire import SwarmError

_PROGRAMS = {"ip": "iproute2", "ping": "iputils-ping", "setpriv": "util-linux"}
_NO_PRIVILEGE = (
    "making network namespaces needs root, or CAP_SYS_ADMIN and CAP_NET_ADMIN; run this with sudo"
)
_KERNEL_SETTINGS = (
    "cd /proc/sys/net/ipv4 && echo 1 > ip_forward"
    # A reply may come back by another link than its request took.
    " && echo 0 > conf/all/rp_filter && echo 0 > conf/default/rp_filter"
)
_AS_NOBODY = ["--reuid=65534", "--regid=65534", "--clear-groups"]
_ONLY_THE_NETWORK = [
    "--no-new-privs",
    *(f"--{s}=-all,+net_admin,+net_raw" for s in ("inh-caps", "ambient-caps", "bounding-set")),
]


class Network:
    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._id = secrets.token_hex(3)
        # A user namespace may have no other user to become.
        other_user = _succeeds("setpriv", *_AS_NOBODY, "true")
        self._confined = ["setpriv", *(_AS_NOBODY if other_user else []), *_ONLY_THE_NETWORK]

    def namespace(self, node: str) -> str:
        return f"hive-{self._id}-{node}"

    def exec_prefix(self, node: str) -> list[str]:
        """A model's commands may configure that node, and have no other right of root's."""
        return ["ip", "netns", "exec", self.namespace(node), *self._confined]

    def cut(self, link: Link) -> None:
        for node in link:
            self.ip(node, f"link set {self._topology.end(link, node).interface} down")

    def ping_all(self) -> dict[Link, bool]:
        """From each loopback address to each other."""

        def ping(pair: Link) -> bool:
            source, target = map(self._topology.loopback, pair)
            inside = ("ip", "netns", "exec", self.namespace(pair[0]))
            return _succeeds(*inside, "ping", "-n", "-c", "1", "-W", "2", "-I", source, target)

        pairs = [(a, b) for a, b in permutations(self._topology.nodes, 2)]
        with ThreadPoolExecutor(16) as pool:
            return dict(zip(pairs, pool.map(ping, pairs), strict=True))

    def ip(self, node: str, words: str) -> None:
        _run("ip", "-n", self.namespace(node), *words.split())


@contextmanager
def built(topology: Topology) -> Iterator[Network]:
    """It has no route but to each link, and is removed with the block."""
    if missing := [package for name, package in _PROGRAMS.items() if not shutil.which(name)]:
        raise SwarmError(f"this needs Linux, with {' and '.join(missing)} installed and on PATH")
    network = Network(topology)
    with ExitStack() as removal:
        for node in topology.nodes:
            namespace = network.namespace(node)
            removal.callback(_succeeds, "ip", "netns", "delete", namespace)
            _run("ip", "netns", "add", namespace)
            _run("ip", "netns", "exec", namespace, "sh", "-c", _KERNEL_SETTINGS)
            network.ip(node, f"address add {topology.loopback(node)}/32 dev lo")
            network.ip(node, "link set lo up")
        for link in topology.links:
            here, there = (topology.end(link, node) for node in link)
            far_end = f"peer name {there.interface} netns {network.namespace(link[1])}"
            network.ip(link[0], f"link add {here.interface} type veth {far_end}")
            for node, end in zip(link, (here, there), strict=True):
                network.ip(node, f"address add {end.address}/30 dev {end.interface}")
                network.ip(node, f"link set {end.interface} up")
        yield network


def _run(*command: str) -> None:
    ran = subprocess.run(command, capture_output=True, text=True)
    if ran.returncode:
        problem = " ".join(ran.stderr.split())
        denied = any(words in problem for words in ("not permitted", "denied", "Read-only"))
        raise SwarmError(f"{_NO_PRIVILEGE if denied else ' '.join(command)} ({problem})")


def _succeeds(*command: str) -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0
