"""Three real servers over TLS, and hives, each in a network namespace of its own.

All are plugged into one bridge, where the test is too. A cut moves some to a second bridge, so
packets vanish as they do when a cable is pulled, and nobody is told.
"""

import os
import subprocess
from contextlib import ExitStack, suppress

from swarm_controller import Controller
from swarm_controller.store import jetstream
from swarm_controller.store.access import Access
from swarm_wire import SwarmError, encode
from swarm_wire.client import AgentClient
from tests.support.programs import until
from tests.support.rig import BIN, Rig

NODES = ("a", "b", "c")
MACHINES = (*NODES, "north", "south")


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


def address(machine):
    return f"10.77.0.{MACHINES.index(machine) + 2}"


class Cluster(Rig):
    def __init__(self, root, model):
        super().__init__(root, model)
        self._wires = ExitStack()

    async def lay_out(self, safety="tls = true"):
        assert os.environ.get("TEST_APART"), "run these with `./run faults`"
        self._wire()
        nodes = "".join(f'[broker.nodes.{node}]\naddress = "{address(node)}"\n' for node in NODES)
        self.dir.root.mkdir()
        self.dir.config.write_text(f'[broker]\nhost = "0.0.0.0"\n{safety}\nreplicas = 3\n{nodes}')
        self.configs = dict(zip(NODES, await self.members.write_broker_config(), strict=True))

    async def form(self):
        await self.lay_out()
        self.nodes = {}
        for node in NODES:
            self.start_node(node)
        await until(self.members.apply)
        self.controller = await self._stack.enter_async_context(Controller.connect(self.dir.root))

    async def close(self):
        try:
            await super().close()
        finally:
            self._wires.close()

    def _unwire(self):
        for link in ("main", "aside", *(f"to-{machine}" for machine in MACHINES)):
            ip(f"link delete {link}")
        ip("-all netns delete")

    def _wire(self):
        self._wires.callback(self._unwire)
        for bridge in ("main", "aside"):
            ip(f"link add {bridge} up type bridge")
        ip("address add 10.77.0.1/24 dev main")
        ip("link set main address 02:00:00:00:00:01")  # Or it changes as ports come and go.
        for machine in MACHINES:
            ip(f"netns add {machine}")
            ip(f"link add to-{machine} up master main type veth peer name eth0 netns {machine}")
            ip(f"-n {machine} address add {address(machine)}/24 dev eth0")
            for link in ("lo", "eth0"):
                ip(f"-n {machine} link set {link} up")

    def cut_off(self, *machines):
        """They can still reach each other."""
        for machine in machines:
            ip(f"link set to-{machine} master aside")

    def heal(self):
        for machine in MACHINES:
            ip(f"link set to-{machine} master main")

    def on(self, machine, *command):
        return self.spawn("ip", "netns", "exec", machine, *command)

    def node_command(self, node):
        return ["ip", "netns", "exec", node, self.nats_server, "--config", self.configs[node]]

    def start_node(self, node):
        self.nodes[node] = self.spawn(*self.node_command(node))

    def run_on(self, hive, agent, *more):
        """A hive has nothing of the agent's but its key."""
        key = self.root / f"{hive}-{agent}.key"
        key.write_text(self.dir.agent_key(agent).read_text())
        own = ["--hive", hive, "--key-file", key, "--harness-dir", self.root / hive / agent]
        return self.on(hive, BIN / "hive-agent", "run", agent, *own, *more)

    def connect(self, name):
        how = {"key_file": self.dir.agent_key(name), "ca": self.dir.ca_certificate}
        return AgentClient.connect(name, url=self.dir.url(), **how)

    def url_of(self, node):
        return f"tls://{address(node)}:4222"

    def node_of(self, program):
        """The one that a hive's process is connected to."""
        sockets = [
            "nsenter",
            f"--net=/proc/{program.pid}/ns/net",
            "ss",
            "-Htn",
            "state",
            "established",
        ]
        listing = subprocess.run(sockets, check=True, capture_output=True, text=True).stdout
        return next(node for node in NODES if f"{address(node)}:4222" in listing)

    async def streams(self):
        async with Access.local(self.dir).connect() as link:
            return await jetstream.all_streams(link)

    async def make_leader(self, stream, node):
        raw = await self.raw_controller()

        async def leads():
            if (await self.streams())[stream].cluster.leader == node:
                return True
            wish = encode({"placement": {"preferred": node}})
            await raw.request(f"$JS.API.STREAM.LEADER.STEPDOWN.{stream}", wish, 10)
            return False

        await until(leads)

    async def whole(self):
        """Waits until every stream has a leader and two replicas that are up to date."""

        async def caught_up():
            with suppress(SwarmError):
                placements = [info.cluster for info in (await self.streams()).values()]
                return all(
                    one.leader and [r.current for r in one.replicas or ()] == [True, True]
                    for one in placements
                )

        await until(caught_up, timeout=90)
