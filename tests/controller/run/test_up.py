"""`up` and `demo`, as an operator runs them."""

import asyncio
import json
import os
import re
import signal
import sys

import anyio
import psutil
import pytest

from swarm_controller import Controller
from swarm_controller.broker.supervisor import Child
from swarm_controller.run.local_agents import LocalAgents
from swarm_host.lifetime import task_group
from swarm_offline import echo
from tests.support.programs import alive, until
from tests.support.rig import WORKER
from tests.support.scripts import Gate, Steps, cast, read, spawn, speaker


def broker_of(up):
    return next(iter(up.named("nats-server")), None)


async def test_up_runs_an_agent_on_the_set_model_and_resumes_it_after_ctrl_c(rig):
    rig.model.script = lambda r: r.tool_results[0] if r.tool_results else read("README.md")
    (rig.root / "project").mkdir()
    (rig.root / "project" / "README.md").write_text("Tide tables.")
    assert "no broker was ever started" in (await rig.run("info")).refusal()
    up = await rig.up()
    assert (await rig.run("info", "--json")).json["url"].startswith("nats://127.0.0.1:")
    assert (await rig.run("add-agent", "iris", "--workdir", "project")).out == "added iris\n"
    assert (await rig.run("set-model", "iris", "opus", "--wait")).code == 0
    answer = await rig.run("send", "iris", "summarise README.md", "--wait")
    assert answer.out.startswith("[scripted]")
    assert "Tide tables." in answer.out
    assert all("opus" in request.model for request in rig.model.requests)
    assert "iris   idle   opus (swarm)  medium (default)" in (await rig.run("status")).out

    family = up.descendants()
    assert {"nats-server", "claude"} <= {process.name() for process in family}
    os.killpg(up.pid, signal.SIGINT)
    assert await up.ended() == 0
    assert not any(map(alive, family))

    rig.model.script = echo
    await rig.up()
    assert "opus" in await rig.ask("iris", "again")
    assert "summarise README.md" in rig.model.requests[-1].conversation


async def test_a_crashed_agent_or_broker_is_started_again_more_slowly_each_time(rig):
    up = await rig.up()
    await rig.add("iris", command=WORKER)
    killed = []
    for _ in range(2):

        async def new_process():
            pid = (await rig.status("iris")).header.pid
            return pid not in killed and pid

        killed.append(await until(new_process))
        psutil.Process(killed[-1]).kill()
    broker_of(up).kill()
    await until(lambda: "nats-server was killed by signal 9" in up.err)
    receipt = await until(lambda: rig.controller.send("iris", "hi", key="once"))
    assert "read: hi" in await rig.answer("iris", receipt)
    first, second = [float(x.split()[-2]) for x in up.err.splitlines() if "iris was killed" in x]
    assert first < second


async def test_kill_9_of_up_leaves_no_process_behind(rig):
    up = await rig.up()
    await rig.add("iris", command=WORKER)
    await rig.hold("iris")
    family = up.descendants()
    await up.kill()
    await until(lambda: not any(map(alive, family)))


async def test_adding_changing_or_removing_an_agent_disturbs_no_other(rig):
    up = await rig.up()
    await rig.add("iris", command=WORKER)
    await rig.add("ann", "bob", external=True)
    held = await rig.hold("iris")
    ann, bob, delivered = await rig.client("ann"), await rig.client("bob"), 0

    async def churn():
        await rig.add("atlas", command=["echo", "old"])
        assert await rig.ask("atlas", "hi") == "old"
        rig.dir.config.write_text(rig.dir.config.read_text().replace('"old"', '"new"'))
        assert (await rig.run("apply")).code == 0
        assert await rig.ask("atlas", "hi") == "new"
        await rig.drained("atlas")
        new = (await rig.status("atlas")).header.pid
        assert (await rig.run("remove-agent", "atlas")).code == 0
        await until(lambda: not psutil.pid_exists(new))

    churning = asyncio.create_task(churn())
    while not churning.done():
        await ann.send("bob", str(delivered))
        message = await bob.receive()
        assert message.body == str(delivered)
        await bob.ack(message)
        delivered += 1
    await churning
    rig.release("iris")
    await rig.answer("iris", held)
    assert len(rig.turns("iris")) == 1
    assert "iris: lost the broker" not in up.err
    assert not re.search(r"\bann\b", up.err)


def edit(rig, old, new):
    rig.dir.config.write_text(rig.dir.config.read_text().replace(old, new))


async def test_an_edit_waits_for_its_own_agents_turn_and_for_no_others(rig):
    await rig.up()
    command = ["sh", "-c", 'echo "$EDIT" >>edits; exec "$@"', "sh", *WORKER]
    await rig.add("busy", "idle", command=command, grace_seconds=0, env={"EDIT": "first"})
    held = await rig.hold("busy")
    waiting = await rig.controller.send("busy", "next", mode="queue")
    await rig.shows("idle", turn_state="idle")

    def edits(name):
        return (rig.dir.workdir(name) / "edits").read_text().split()

    for old, new in (("first", "middle"), ("middle", "third")):
        edit(rig, old, new)
        await rig.members.apply()
        await rig.ask("idle", "hi")
    assert edits("idle") == ["middle", "third"]
    (alert,) = (await rig.shows("busy", turn_state="thinking")).alerts
    assert "once its running turns have ended" in alert.text

    rig.release("busy")
    await rig.answer("busy", held)
    await rig.answer("busy", waiting)
    assert edits("busy") == ["first", "third"]
    await rig.shows("busy", turn_state="idle", alerts=())


async def test_removal_and_ctrl_c_end_an_agent_whose_edit_is_waiting(rig):
    up = await rig.up()
    await rig.add("iris", "gone", command=WORKER, grace_seconds=0.2, env={"EDIT": "first"})
    for name in ("iris", "gone"):
        await rig.hold(name)
    edit(rig, "first", "second")
    await rig.members.apply()
    await until(lambda: up.err.count("once its running turns have ended") == 2)
    removed, family = rig.running_worker("gone"), up.descendants()
    await rig.members.remove_agent("gone", drop_mail=True)
    await until(lambda: not alive(removed))
    assert await up.stop(signal.SIGINT) == 0
    assert not any(map(alive, family))
    assert len(rig.turns("iris")) == 1


async def test_an_edit_waits_for_a_subagents_turn_too(rig):
    gate = Gate("the result")
    rig.model.script = cast(iris=Steps(spawn("look")), iris_1=Steps(gate))
    up = await rig.up()
    await rig.add("iris", prompt="first role", grace_seconds=0)
    await rig.ask("iris", "delegate")
    await gate.reached()
    edit(rig, "first role", "second role")
    await rig.members.apply()
    await until(lambda: "once its running turns have ended" in up.err)
    gate.open()
    (told,) = await until(lambda: [r for r in rig.model.requests if "the result" in r.prompt])
    assert "second role" in told.system
    assert [speaker(request) for request in rig.model.requests].count("iris/1") == 1


async def test_a_bad_key_file_keeps_only_its_own_agent_from_running(rig):
    for name in ("garbled", "folder", "missing", "sound"):
        await rig.members.add_agent(name, command=WORKER)
    seed = rig.dir.agent_key("garbled").read_text()
    rig.dir.agent_key("garbled").write_bytes(b"\xff\x00")
    for name in ("folder", "missing"):
        rig.dir.agent_key(name).unlink()
    rig.dir.agent_key("folder").mkdir()
    up = await rig.up()
    for name in ("missing", "sound"):
        assert "read: hi" in await rig.ask(name, "hi")
    applied = await rig.run("apply")
    assert applied.code == 0
    for name in ("garbled", "folder"):
        warning = rf"warning: agent {name} cannot connect: .*{rig.dir.agent_key(name)}"
        assert re.search(warning, applied.err)
        assert re.search(warning, up.err)
    backup = await rig.members.backup(rig.root / "backup", keys=True)
    assert len(backup.warnings) == 2

    rig.dir.agent_key("garbled").write_text(seed)
    await rig.members.apply()
    assert "read: hi" in await rig.ask("garbled", "hi")


async def test_a_key_file_that_goes_missing_after_apply_keeps_no_other_from_starting(swarm):
    await swarm.add("iris", "atlas", command=WORKER)
    swarm.dir.agent_key("iris").unlink()
    async with task_group() as tasks:
        agents = LocalAgents(swarm.dir, tasks, swarm.environment, False, anyio.Event())
        tasks.start_soon(agents.follow)
        assert "read: hi" in await swarm.ask("atlas", "hi")


async def test_a_child_that_cannot_be_started_is_tried_again(caplog):
    child = Child("iris", ["true"], {"LONGER_THAN_THE_KERNEL_TAKES": "x" * 2**22})
    async with task_group() as tasks:
        tasks.start_soon(child.keep_running)
        await until(lambda: caplog.text.count("iris could not be started") >= 2)


async def test_a_half_made_edit_of_swarm_toml_does_not_keep_an_agent_from_restarting(rig):
    await rig.up()
    await rig.add("iris", command=WORKER)
    pid = (await rig.shows("iris", turn_state="idle")).pid
    rig.dir.config.write_text("[agents.")
    psutil.Process(pid).kill()
    assert "read: hi" in await rig.ask("iris", "hi")


async def test_a_second_up_is_refused(rig):
    await rig.up()
    assert "already running" in (await rig.run("up", "--port", "0")).refusal()
    assert (await rig.run("info")).code == 0


@pytest.mark.timeout(400)
async def test_the_demo_lands_a_goal_whatever_the_users_git_config_and_spends_nothing(rig):
    (rig.root / "home/.gitconfig").write_text("[protocol]\nallow = never\n")
    arguments = ("demo", "--json", "--nats-server", rig.nats_server)
    demo = rig.background(*arguments, GIT_ALLOW_PROTOCOL="https")
    await until(lambda: '"ready"' in demo.out or not demo.running, timeout=280)
    assert demo.running, demo.out + demo.err
    lines = [json.loads(line) for line in demo.out.splitlines()]

    def outputs(word):
        return [line["output"] for line in lines if word in line.get("command", "")]

    before, after = outputs("summarise")
    assert before.startswith("[scripted] claude-sonnet")
    assert after.startswith("[scripted] claude-opus")
    (verdict,) = outputs("rollout wait")
    assert "of opus was rolled back: a turn costs" in verdict
    (refused,) = outputs("'run ")
    assert ("The sandbox hides" in refused, "decoy" in refused) == (True, False)
    (report,) = outputs("controller report")
    assert "2 landed. Nothing needs you." in report
    assert "I split it into tides-1 and tides-2." in report
    async with Controller.connect(lines[-1]["dir"]) as controller:
        stories = [(await controller.tasks.show(f"tides-{n}")).history for n in (1, 2)]
    causes = [[one.text for one in story if one.what == "returned"] for story in stories]
    failed = "the check exited with 1: FAILED (failures=1)"
    assert causes == [[failed], ["it conflicts with swarm in tides.py"]]
    assert {story[1].by for story in stories} == {"iris", "atlas"}
    assert all("rev" in {one.by for one in story} for story in stories)
    # It was started with this endpoint and key in its environment, and used neither.
    assert rig.model.requests == []

    family = demo.descendants()
    assert await demo.stop(signal.SIGINT) == 0
    assert not any(map(alive, family))
    assert not os.path.lexists(lines[-1]["dir"])


@pytest.mark.parametrize(
    ("lack", "said"),
    [
        ("tour.find_git = lambda: None", "With git, agents also land tasks"),
        ("c.available = lambda: c.Available(c.Confinement.NONE)", "This machine gives none"),
    ],
    ids=["git", "sandbox"],
)
async def test_the_demo_says_what_the_machine_lacks_and_does_the_rest(rig, lack, said):
    program = (
        "from swarm_controller.cli.demo import tour; from swarm_host import confinement as c; "
        f"{lack}; import runpy; runpy.run_module('swarm_controller', run_name='__main__')"
    )
    arguments = ("demo", "--json", "--nats-server", rig.nats_server)
    demo = rig.spawn(sys.executable, "-c", program, *arguments)
    await until(lambda: '"ready"' in demo.out or not demo.running, timeout=120)
    assert (said in demo.out, "add-project" in demo.out) == (True, False)
    assert "Agents with no tasks (3)" in demo.out
    assert await demo.stop(signal.SIGINT) == 0
