"""A replicated broker: the quick ones of tests/faults, and what needs no network of its own."""

import os
import sys

import pytest

from swarm_controller import Controller
from swarm_controller.broker.address import Address
from swarm_controller.broker.process import greets
from tests.support import ROOT
from tests.support.programs import free_port, until
from tests.support.rig import WORKER

FAULTS = ROOT / "tests" / "faults"


@pytest.mark.timeout(420)
@pytest.mark.parametrize(
    "name",
    ["leader_is_killed", "hive_dies", "disk_fills", "storage_limit", "restored_to_a_cluster"],
)
async def test_a_fault(rig, name):
    servers = {key: value for key, value in os.environ.items() if key.startswith("TEST_")}
    test = [sys.executable, "-m", "pytest", FAULTS, "-k", name, "--basetemp", rig.root / "faults"]
    ran = rig.spawn(ROOT / "tests/support/apart", *test, "-p", "no:cacheprovider", **servers)
    assert await ran.ended(timeout=410) == 0, ran.out
    assert "1 passed" in ran.out


def three_nodes(rig):
    ports = {name: free_port() for name in "abc"}
    rig.dir.root.mkdir()
    rig.dir.config.write_text(
        "[broker]\nreplicas = 3\n"
        + "".join(
            f'[broker.nodes.{name}]\naddress = "127.0.0.1"\nport = {port}\n'
            f"cluster_port = {free_port()}\n"
            for name, port in ports.items()
        )
    )
    return ports


async def test_a_cluster_runs_by_its_commands_and_takes_settings_with_a_node_down(rig):
    three_nodes(rig)
    assert "for a cluster use" in (await rig.run("up")).refusal()
    assert "--node a or b or c" in (await rig.run("broker")).refusal(2)
    nodes = [rig.background("broker", "--node", n, "--nats-server", rig.nats_server) for n in "abc"]
    await until(lambda: all(node.out for node in nodes))
    await until(rig.members.apply)
    async with Controller.connect(rig.dir.root) as rig.controller:
        await rig.worker("iris")
        await nodes[0].stop()
        await until(lambda: rig.controller.set_model("iris", "opus"))
        receipt = await until(lambda: rig.controller.send("iris", "hi", key="once"))
        assert "opus" in await rig.answer("iris", receipt)
    assert "1 node(s) did not answer" in (await until(rig.members.apply)).warnings[0]


@pytest.mark.oldest
async def test_replicas_are_refused_on_2_10(rig):
    ports, oldest = three_nodes(rig), rig.nats_server
    ran = await rig.run("broker", "--node", "a", "--nats-server", oldest)
    assert "nats-server 2.10" in ran.refusal()
    for path in (await rig.run("broker-config")).out.split():
        rig.spawn(oldest, "-c", path)
    for port in ports.values():
        await until(lambda port=port: greets(Address("127.0.0.1", port)))
    assert "can drop mail" in (await rig.run("apply")).refusal()


async def test_replicas_are_refused_on_one_server(rig):
    await rig.open_swarm()
    await rig.add("iris", command=WORKER)
    rig.dir.config.write_text(rig.dir.config.read_text() + "[broker]\nreplicas = 3\n")
    assert "needs a cluster" in (await rig.run("apply")).refusal()
