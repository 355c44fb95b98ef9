"""What a replicated broker must survive. `./run faults` runs these, and prints their figures."""

import subprocess
import time
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from swarm_controller.broker import certificates
from swarm_host.layout import SwarmDir
from swarm_wire import MailRefused
from tests.faults.cluster import NODES, address
from tests.faults.load import under_load
from tests.support.programs import until
from tests.support.rig import BIN, WORKER, Rig

pytestmark = pytest.mark.timeout(400)


async def test_nothing_is_lost_when_the_leader_is_killed_under_load(cluster):
    async with under_load(cluster) as (load, agent):
        assert {info.config["num_replicas"] for info in (await cluster.streams()).values()} == {3}
        # The worst case: the agent loses its connection too.
        leader = cluster.node_of(agent)
        await cluster.make_leader("MAIL_iris", leader)
        await cluster.nodes[leader].kill()
        await load.moves_on()
        assert "1 node(s) do not answer" in (await cluster.run("doctor")).out
        cluster.start_node(leader)


async def test_nothing_is_lost_when_each_node_is_restarted_in_turn(cluster):
    async with under_load(cluster) as (load, _):
        for node in NODES:
            await cluster.nodes[node].stop()
            await load.moves_on()
            cluster.start_node(node)
            await cluster.whole()


async def test_nothing_is_lost_when_every_node_is_killed_at_once(cluster):
    async with under_load(cluster):
        for node in NODES:
            await cluster.nodes[node].kill()
        for node in NODES:
            cluster.start_node(node)


async def test_nothing_is_lost_when_a_hive_is_cut_off_and_healed(cluster):
    async with under_load(cluster) as (_, agent):
        cluster.cut_off("north")
        await cluster.shows("iris", turn_state="offline")
        cluster.heal()
    assert agent.running


async def test_a_hive_dies_without_a_word_and_its_agent_starts_on_another(cluster):
    # What the dead hive had handled and not yet acked is in its own journal only.
    async with under_load(cluster, cut_turns=2) as (load, agent):
        await cluster.controller.add_schedule("iris", "#0#", cron="0 0 29 2 *")
        today = str(datetime.now(UTC).date())
        await cluster.forge("agent-progress.iris", {"spend": {today: {"opus": 1.5}}})
        cluster.cut_off("north")
        await agent.kill()
        died = time.monotonic()
        cluster.run_on("south", "iris")
        await cluster.shows("iris", hive="south", schedules=1, spend_today_usd=1.5)
        await load.moves_on()
        print(f"\nit worked again on the other hive after {time.monotonic() - died:.1f} s")


async def test_nothing_is_lost_when_a_minority_is_cut_off(cluster):
    async with under_load(cluster) as (load, agent):
        node = cluster.node_of(agent)
        cluster.cut_off(node, "north")
        lonely = ["--url", cluster.url_of(node)]
        for command in (["set-model", "iris", "lost"], ["send", "iris", "#999999#"]):
            refused = cluster.on("north", BIN / "swarm-controller", *command, *lonely)
            assert await refused.ended() == 1
            assert "more than half of its nodes are out of reach" in refused.err
        accepted = len(load.accepted)
        await until(lambda: len(load.accepted) > accepted + 5)
        cluster.heal()
        await cluster.whole()
    assert not any("999999" in turn["text"] for turn in cluster.turns("iris"))


async def test_an_agent_leaves_a_node_that_has_lost_the_others(cluster):
    async with under_load(cluster) as (load, agent):
        node = cluster.node_of(agent)
        others = [address(other) for other in NODES if other != node]
        for other in others:
            subprocess.run(["ip", "-n", node, "route", "add", "blackhole", other], check=True)
        cut = time.monotonic()
        await until(lambda: "tries another" in agent.err)
        await load.moves_on()
        print(f"\nit worked again after {time.monotonic() - cut:.1f} s")


async def test_a_second_instance_is_refused_and_after_a_cut_only_one_stays(cluster):
    async with under_load(cluster, cut_turns=2) as (load, first):
        second = cluster.run_on("south", "iris")
        await until(lambda: "already connected" in second.err)
        await second.stop()
        assert (await cluster.status("iris")).header.hive == "north"

        cluster.cut_off(cluster.node_of(first), "north")
        second = cluster.run_on("south", "iris")
        await cluster.shows("iris", hive="south")
        await load.moves_on()
        cluster.heal()
        await until(lambda: not (first.running and second.running), timeout=90)
        (gone,) = [one for one in (first, second) if not one.running]
        assert "already connected" in gone.err.splitlines()[-1]


async def test_nothing_is_lost_when_an_agents_disk_fills(cluster):
    disk = cluster.root / "north"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "none", disk], check=True)
    async with under_load(cluster, cut_turns=2) as (_, agent):
        with suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
            while filler.write(bytes(4096)):
                pass
        assert await agent.ended() == 1
        assert agent.err.splitlines()[-1].startswith("error: iris: its journal failed")
        header = await cluster.shows("iris", turn_state="offline")
        assert "disk is full" in header.reason
        (disk / "filler").unlink()
        cluster.run_on("north", "iris")
    subprocess.run(["umount", "--lazy", disk], check=True)


async def test_nothing_is_lost_when_the_brokers_storage_limit_is_met(cluster):
    def limit(megabytes):
        text = cluster.dir.config.read_text().partition("\n")[2].removeprefix("max_storage_mb = 4")
        cluster.dir.config.write_text(f"[broker]\nmax_storage_mb = {megabytes}\n{text}")

    limit(4)
    await cluster.add("hoarder", external=True)
    async with under_load(cluster):
        stored = 0
        for size in (30_000, 100):
            with pytest.raises(MailRefused, match="storage is full; raise max_storage_mb"):  # noqa: PT012
                while True:
                    await cluster.controller.send("hoarder", "x" * size)
                    stored += 1
        assert "failure  storage" in (await cluster.run("doctor")).out
        limit(64)
        await cluster.members.apply()
    assert (await cluster.status("hoarder")).pending == stored


async def test_a_single_servers_backup_is_restored_to_a_cluster(cluster):
    rig = Rig(cluster.root / "single", cluster.model)
    try:
        await rig.open_swarm()
        await rig.add("iris", command=WORKER)
        await rig.controller.set_model("iris", "opus")
        receipt = await rig.controller.send("iris", "hi")
        await rig.members.backup(file := rig.root / "swarm.backup")
    finally:
        await rig.close()
    await cluster.members.restore(file)
    cluster.run_on("north", "iris")
    assert "opus medium read: hi" in await cluster.answer("iris", receipt)
    await cluster.members.rotate_controller_keys()
    await cluster.members.rotate_certificates()
    await cluster.whole()
    assert (await cluster.run("doctor")).code == 0


async def test_a_server_without_the_swarms_certificate_cannot_join(cluster):
    stranger, folder = SwarmDir(cluster.root / "stranger"), cluster.configs["c"].parent
    await cluster.nodes["c"].stop()
    certificates.equip(stranger, folder, [address("c")])
    (folder / "ca.crt").write_text(cluster.dir.ca_certificate.read_text())
    cluster.start_node("c")
    await until(lambda: "TLS route handshake error" in cluster.nodes["a"].err)
    assert "1 node(s) do not answer" in (await cluster.run("doctor")).out
