"""`doctor` finds each thing that is wrong, and the mend that it gives works."""

import json
import re
import subprocess
from datetime import timedelta

import pytest

from swarm_controller import AgentStatus
from swarm_controller.doctor import examine
from swarm_controller.doctor.mailboxes import judge
from swarm_controller.store import jetstream
from swarm_controller.store.access import Access
from swarm_wire.agent_inference import AgentInference
from swarm_wire.agent_state import Header
from swarm_wire.client.link import Link
from tests.support.rig import WORKER


async def problems(swarm):
    found = [one async for one in examine(Access.local(swarm.dir)) if one.level != "ok"]
    assert all(one.mend for one in found)
    return {f"{one.level} {one.check}: {one.text}": one.mend for one in found}


async def only_problem(swarm, says):
    ((text, mend),) = (await problems(swarm)).items()
    assert says in text
    return mend


async def test_a_sound_swarm_passes_every_check_and_a_stopped_one_fails(swarm):
    await swarm.add("iris")
    await swarm.add("atlas", command=WORKER)
    findings = (await swarm.run("doctor", "--json")).json
    assert {one["level"] for one in findings} == {"ok"}
    checks = {"server", "fsync", "keys", "streams", "harnesses", "clocks", "mailboxes"}
    assert checks < {one["check"] for one in findings}
    await swarm.broker.kill()
    ran = await swarm.run("doctor")
    assert ran.code == 1
    assert "ok       keys" in ran.out
    assert "mend: is `swarm-controller up` running?" in ran.out


async def test_keys_streams_and_members_are_mended_as_it_says(swarm):
    await swarm.add("iris", external=True)
    key = swarm.dir.agent_key("iris")
    key.chmod(0o644)
    subprocess.run(await only_problem(swarm, "has mode 0644"), shell=True, check=True)
    key.unlink()
    assert "apply" in await only_problem(swarm, "failure keys: cannot read")
    assert not key.exists()
    await swarm.members.apply()

    async with Access.local(swarm.dir).connect() as link:
        await link.request("$JS.API.CONSUMER.DELETE.MAIL_iris.inbox")
        await jetstream.delete_stream(link, "ANSWER_iris")
        info = await jetstream.stream_info(link, "AGENT_EVENTS")
        await jetstream.put_stream(link, {"name": "AGENT_EVENTS", "max_bytes": 99}, info)
        info = await jetstream.stream_info(link, "MAIL_iris")
        await jetstream.put_stream(link, {"name": "MAIL_iris", "max_age": 3600 * 10**9}, info)
    with swarm.dir.config.open("a") as config:
        config.write('tags = ["new"]\npeers = []\n')
    found = await problems(swarm)
    for says in (
        "no consumer: MAIL_iris",
        "missing: ANSWER_iris",
        "should be: AGENT_EVENTS, MAIL_iris",
        "differ on iris",
    ):
        assert any(says in text for text in found), found
    assert any(text.startswith("failure accounts") for text in found)
    await swarm.members.apply()
    assert await problems(swarm) == {}

    swarm.dir.config.write_text("[agents.")
    await only_problem(swarm, "failure config")


async def test_a_missing_harness_a_lazy_fsync_and_wrong_clocks_are_found(rig, monkeypatch):
    rig.dir.root.mkdir()
    rig.dir.config.write_text('[broker]\nsync_interval = "2m"\n')
    await rig.open_swarm()
    assert '"always"' in await only_problem(rig, "warning fsync")
    await rig.add("iris", claude_path="/no/such/claude", mcp_servers={"t": {"command": "no-mcp"}})
    await rig.add("atlas", command=["./review.sh"])
    await rig.add("juno", command=["no-such-program"], external=True)
    header = {"agent": "juno", "turn_state": "idle", "hive": "attic", "clock_skew_seconds": -90}
    await rig.forge("agent-state.juno", header)
    real = Link.set_clock
    monkeypatch.setattr(Link, "set_clock", lambda link, at: real(link, at - timedelta(minutes=1)))
    found = json.dumps(await problems(rig))
    for says in ("/no/such/claude", "no-mcp", "atlas needs ./review.sh", "attic is 90 s behind"):
        assert says in found
    assert re.search(r"this machine is \d\d s ahead", found)
    assert "no-such-program" not in found


async def test_mail_that_nobody_reads_is_found_but_a_waiting_note_is_not(swarm):
    await swarm.add("iris", external=True)
    await swarm.controller.send("iris", "for later", mode="note")
    assert await problems(swarm) == {}
    await swarm.controller.send("iris", "now")
    assert "hive-agent run iris" in await only_problem(swarm, "iris is offline")
    await swarm.controller.set_limits("iris", max_pending=2)
    assert any("is full with 2" in text for text in await problems(swarm))


@pytest.mark.parametrize(
    ("state", "minutes", "mend"),
    [
        ("idle", 0.5, None),
        ("idle", 2, "restart it"),
        ("thinking", 30, None),
        ("thinking", 90, "interrupt iris"),
        ("paused", 2, "resume iris"),
        ("waiting", 2, "questions iris"),
    ],
)
def test_how_long_mail_may_wait_depends_on_what_its_agent_does(state, minutes, mend):
    status = AgentStatus(Header("iris", state), 1, 0, AgentInference(), False, 0, None, False)
    mends = [one.mend for one in judge(status, timedelta(minutes=minutes))]
    assert [mend in one for one in mends] == ([True] if mend else [])
