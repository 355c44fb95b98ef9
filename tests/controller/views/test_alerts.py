"""Whatever stops or drops work shows in `status`, `doctor` and the metrics, with a mend."""

import os
import re
import shlex

import pytest

from tests.support.claude_rig import in_its_inbox
from tests.support.programs import until
from tests.support.rig import WORKER
from tests.support.scripts import Steps, bash, cast, costing, send


async def alert_of(swarm, agent, code):
    async def found():
        return [one for one in (await swarm.status(agent)).alerts if one.code == code]

    return (await until(found))[0]


async def has_no_alert(swarm, agent):
    async def none():
        return not (await swarm.status(agent)).alerts

    await until(none)


async def obey(swarm, mend, which=-1):
    """Runs a command that a mend names."""
    command = re.findall(r"`swarm-controller ([^`]+)`", mend)[which]
    assert (await swarm.run(*shlex.split(command))).code == 0


async def complaints(swarm):
    ran = await swarm.run("doctor")
    return "\n".join(line for line in ran.out.splitlines() if not line.startswith("ok"))


async def test_a_spent_budget_is_one_alert_everywhere_and_ends_with_its_cause(swarm):
    await swarm.claude("iris")
    swarm.model.script = Steps(costing(26))
    await swarm.ask("iris", "work")
    alert = await alert_of(swarm, "iris", "budget_spent")
    assert alert.text == "its daily budget of $25.00 is spent"
    (status,) = (await swarm.run("status", "--json")).json
    assert status["alerts"] == [{"code": "budget_spent", "text": alert.text, "mend": alert.mend}]
    assert f"iris: {alert.text}; {alert.mend}" in (await swarm.run("status")).out
    assert f"iris: {alert.text}" in await complaints(swarm)
    http = await swarm.serve()
    assert (await http.get("/api/agents/iris")).json()["alerts"] == status["alerts"]
    metric = 'hive_swarm_agent_alerts{agent="iris",code="budget_spent"} 1'
    assert metric in (await http.get("/metrics")).text
    await swarm.controller.set_budget("iris", 40)
    await has_no_alert(swarm, "iris")


async def test_a_chain_that_met_max_hops_goes_on_with_one_command_even_after_a_crash(swarm):
    await swarm.controller.set_limits(max_hops=2)
    lead, _ = await swarm.claude("lead"), await swarm.worker("coder", reply=True)
    twice = [send("coder", "ticket 2"), send("coder", "ticket 2")]
    swarm.model.script = cast(lead=Steps(send("coder", "ticket 1"), "waiting", twice))
    await swarm.ask("lead", "work off the tickets")
    alert = await alert_of(swarm, "lead", "hop_limit")
    assert alert.text == "a chain of mail met max_hops (2) on its way to coder"
    await swarm.drained("lead", "coder")
    await swarm.at_least(1, "handled", "lead", sender="coder")  # A crash loses the last events.
    await lead.kill()
    await swarm.start("lead")
    assert alert.text in await complaints(swarm)
    assert len(swarm.turns("coder")) == 1

    await obey(swarm, alert.mend)
    await has_no_alert(swarm, "lead")
    await swarm.at_least(2, "handled", "lead", sender="coder")
    assert [turn["text"].count("ticket 2") for turn in swarm.turns("coder")] == [0, 1]


async def test_a_stopped_chain_outlasts_the_operators_own_mail(swarm):
    await swarm.add("iris", "atlas", command=WORKER, reply=True)
    await swarm.controller.set_limits(max_hops=1)
    async with swarm.connect("iris") as iris:
        await iris.send("atlas", "CHATTER")
    await swarm.start("atlas")
    await alert_of(swarm, "atlas", "hop_limit")
    await swarm.ask("atlas", "why did you stop?")
    await swarm.controller.resume("atlas")
    await swarm.at_least(1, "accepted", "atlas", to="iris")


async def test_dismiss_ends_a_stopped_chain_for_good(swarm):
    await swarm.add("iris", "atlas", command=WORKER, reply=True)
    await swarm.controller.set_limits(max_hops=1)
    async with swarm.connect("iris") as iris:
        await iris.send("atlas", "CHATTER")
    await swarm.start("atlas")
    await alert_of(swarm, "atlas", "hop_limit")
    assert (await swarm.run("dismiss", "atlas", "--json")).json["dismissed"]
    await swarm.at_least(1, "dropped", code="by_operator")
    await has_no_alert(swarm, "atlas")
    await swarm.controller.resume("atlas")
    await swarm.ask("atlas", "anything left?")
    assert (await swarm.status("iris")).pending == 0


async def test_a_permission_that_expired_stays_an_alert_until_it_is_dismissed(swarm):
    agent = await swarm.claude("iris", tools=["Bash(ls)"])
    await swarm.controller.set_limits("iris", question_seconds=1)
    swarm.model.script = Steps(bash("touch published"))
    await swarm.ask("iris", "publish")
    await swarm.ask("iris", "other work")
    await agent.stop()
    alert = await alert_of(swarm, "iris", "question_expired")
    assert "touch published" in alert.text
    assert alert.text in await complaints(swarm)
    await obey(swarm, alert.mend)
    await swarm.start("iris")
    await has_no_alert(swarm, "iris")


async def test_an_agent_is_an_alert_offline_only_if_it_died_or_mail_waits(swarm):
    agent = await swarm.worker("iris")
    await agent.stop()
    await swarm.controller.send("iris", "for later", mode="note")
    assert (await swarm.status("iris")).alerts == []
    await swarm.controller.send("iris", "now")
    assert "with 2 message(s)" in (await alert_of(swarm, "iris", "offline")).text


async def test_doctor_finds_an_agent_with_no_model_key_before_its_first_turn(swarm):
    await swarm.add("iris")
    await swarm.add("atlas", command=WORKER)
    await swarm.add("juno", env={"ANTHROPIC_API_KEY": "its own"})
    ran = await swarm.run("doctor", ANTHROPIC_API_KEY="")
    assert ran.code == 1
    assert "there is no model key for iris\n" in ran.out
    agent = await swarm.start("iris")
    assert (await swarm.run("doctor", ANTHROPIC_API_KEY="")).code == 0
    await agent.stop()
    await swarm.start("iris", ANTHROPIC_API_KEY="")
    assert "iris has no model key" in await complaints(swarm)


async def test_apply_warns_of_a_key_that_the_harness_ignores(swarm):
    enrolment = await swarm.members.add_agent("iris", harness="api", tools=["Bash"])
    assert enrolment.applied.warnings == ["iris: the api harness ignores tools"]


async def test_doctor_finds_an_edit_that_was_not_applied(swarm):
    await swarm.add("iris", command=WORKER)
    with swarm.dir.config.open("a") as config:
        config.write("grace_seconds = 1\n")
    assert "not applied: iris" in await complaints(swarm)
    await swarm.members.apply()
    assert await complaints(swarm) == ""


@pytest.mark.parametrize("how", ["kill", "stop"])
async def test_mail_that_a_damaged_file_has_lost_is_named_once(swarm, how):
    await swarm.add("iris", command=WORKER)
    await swarm.worker("atlas")
    await swarm.ask("atlas", "this one was handled")
    sizes = []
    for number in range(5):
        await swarm.controller.send("iris", f"job {number}")
        (block,) = swarm.dir.broker.rglob("MAIL_iris/msgs/*.blk")
        sizes.append(block.stat().st_size)
    await swarm.at_least(5, "accepted", to="iris")
    await getattr(swarm.broker, how)()
    os.truncate(block, sizes[2] + 10)
    await swarm.restart_broker()
    said = await complaints(swarm)
    assert "has lost 2 message(s) that it had accepted for iris" in said
    assert "atlas" not in said

    await swarm.serve()
    alert = await alert_of(swarm, "iris", "mail_lost")
    assert "lost 2 message(s)" in alert.text
    lost = await swarm.at_least(2, "dropped", code="lost")
    assert [event.text for event in lost] == ["job 3", "job 4"]
    await obey(swarm, alert.mend)
    await swarm.start("iris")
    await swarm.drained("iris")
    assert await complaints(swarm) == ""


async def test_lost_mail_is_found_for_an_agent_that_has_logged_nothing_yet(swarm):
    agent = await swarm.worker("iris")
    await swarm.controller.pause("iris")
    await swarm.shows("iris", turn_state="paused")
    sizes = []
    for number in range(3):
        await swarm.controller.send("iris", f"job {number}")
        (block,) = swarm.dir.broker.rglob("MAIL_iris/msgs/*.blk")
        sizes.append(block.stat().st_size)
    await swarm.at_least(3, "accepted", to="iris")
    await in_its_inbox(swarm, "iris")
    await agent.stop()
    await swarm.broker.stop()
    os.truncate(block, sizes[1] + 10)
    await swarm.restart_broker()
    assert "has lost 1 message(s)" in await complaints(swarm)


async def test_mail_whose_events_a_crash_took_is_not_called_lost(swarm):
    await swarm.worker("iris")
    await swarm.add("silent", external=True)
    await swarm.ask("iris", "handled")
    await swarm.controller.send("silent", "taken by a client that logs nothing")
    client = await swarm.raw_agent("silent")
    pulled = await client.subscribe("_INBOX.silent.mail")
    await client.publish("$JS.API.CONSUMER.MSG.NEXT.MAIL_silent.inbox", b"1", pulled.subject)
    await (await pulled.next_msg(30)).ack()
    await swarm.drained("iris", "silent")
    await swarm.at_least(1, "handled")
    await swarm.at_least(2, "accepted")
    streams = (await swarm.raw_controller()).jsm()
    await streams.purge_stream("AGENT_EVENTS", subject="agent-events.iris")
    await swarm.forge(
        "agent-events.iris", {"events": [{"at": "2026-01-01T00:00:00Z", "event": "said"}]}
    )
    assert await complaints(swarm) == ""
