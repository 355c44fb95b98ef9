"""From an agent's trouble to the receiver, through a real broker."""

import json
import logging
import re
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest
import tomlkit

from swarm_controller.notify import courier, grouping, notifier, watcher
from swarm_controller.notify.state import read_state
from swarm_controller.notify.watcher import Watcher
from swarm_controller.store.access import Access
from swarm_host.files import write_text
from swarm_wire.agent_progress import Progress, Question
from swarm_wire.agent_state import STOPPED, Header
from swarm_wire.alerts import Alert
from swarm_wire.client.background import in_background
from swarm_wire.periods import day_of
from tests.support.programs import until
from tests.support.rig import WORKER
from tests.support.scripts import Steps, call

DOWN = Alert("model_failing", "the model is down", "wait")


@pytest.fixture
def quick(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "swarm_controller")
    monkeypatch.setattr(notifier, "_LOOK_SECONDS", 0.02)
    monkeypatch.setattr(courier, "_LONGEST_RETRY_SECONDS", 0.05)
    for name in ("QUIET", "CROWD_QUIET", "QUESTION_QUIET", "FIRST_PAUSE"):
        monkeypatch.setattr(grouping, f"{name}_SECONDS", 0)


@asynccontextmanager
async def notifying(swarm):
    async with (
        Access.local(swarm.dir).connect() as link,
        in_background(lambda: notifier.notify_forever(swarm.dir, link)),
    ):
        yield


@asynccontextmanager
async def watching(swarm):
    async with Access.local(swarm.dir).connect() as link:
        one = Watcher(link)
        async with in_background(one.follow_headers):
            yield one, link


def declare(rig, agents, **receivers):
    tables = agents if isinstance(agents, dict) else {name: {"external": True} for name in agents}
    write_text(rig.dir.config, tomlkit.dumps({"agents": tables, "notify": receivers}))


async def show(swarm, agent, state, *alerts, **more):
    header = Header(agent, state, alerts=alerts, **{"since": datetime.now(UTC), **more})
    await swarm.forge(f"agent-state.{agent}", header)


async def ask(swarm, agent, text, kind="question", id="1"):
    now = datetime.now(UTC)
    asked = Question(f"{agent}:{id}", kind, text, now, now + timedelta(hours=1))
    await swarm.forge(f"agent-progress.{agent}", Progress(questions=(asked,)))


def kinds(hook):
    return sorted(one["kind"] for one in hook.taken)


def all_delivered(rig, *names):
    backlogs = read_state(rig.dir).backlogs
    return not any(backlogs[name].waiting for name in names)


async def test_up_loses_and_repeats_nothing_through_kill_9_and_a_receiver_that_is_down(
    rig, hook, new_hook
):
    late = new_hook()
    late.status = 503
    agents = {"iris": {"harness": "api"}, "atlas": {"command": WORKER}}
    declare(rig, agents, early={"webhook": hook.url}, late={"webhook": late.url})
    rig.model.script = Steps(call("ask_operator", question="Shall I deploy?"))
    up = await rig.up()
    await rig.controller.set_budget("atlas", 0)
    await rig.controller.send("iris", "ship it")
    await until(lambda: len(hook.taken) == 2 and all_delivered(rig, "early"))
    asked, parked = sorted(hook.taken, key=lambda one: one["kind"], reverse=True)
    assert (parked["kind"], parked["agents"]) == ("budget_spent", ["atlas"])
    assert asked["text"].startswith("iris: ")
    assert "Shall I deploy?" in asked["text"]
    assert f"answer {(await rig.question('iris')).id} " in asked["mend"]
    assert "budget_spent: atlas: its daily budget of $0.00 is spent; raise it" in up.err
    assert "notify.late fails: it answered with HTTP status 503" in up.err
    doctor = await rig.run("doctor")
    assert re.search(r"failure +notify +notify.late has failed since .*503; 2 not", doctor.out)
    listed = (await rig.run("notify", "--json")).json
    assert [(one["name"], one["waiting"]) for one in listed] == [("early", 0), ("late", 2)]
    assert "s3cr3t" not in up.err + doctor.out + json.dumps(listed)

    await up.kill()
    late.status = 200
    up = await rig.up()
    await until(lambda: len(late.taken) == 2)
    assert sorted(late.taken, key=str) == sorted(hook.taken, key=str)
    await rig.shows("atlas", turn_state="parked")
    await rig.add("ann", external=True)
    await show(rig, "ann", "parked", DOWN)
    await until(lambda: "model_failing" in kinds(hook) and "model_failing" in kinds(late))
    assert kinds(hook) == kinds(late) == ["budget_spent", "model_failing", "question"]
    assert not any(topic.waiting for topic in read_state(rig.dir).topics.values())
    assert "notify.late works again" in up.err


async def test_apply_adds_narrows_and_removes_receivers_and_none_holds_up_another(
    swarm, quick, hook, new_hook, caplog
):
    hung, added = new_hook(), new_hook()
    hung.status = None
    declare(swarm, ["iris"])
    await swarm.members.apply()
    async with notifying(swarm):
        await show(swarm, "iris", "parked", DOWN)
        await until(lambda: "model_failing: iris: the model is down; wait" in caplog.text)

        asks = {"webhook": hook.url, "on": ["permission"]}
        declare(swarm, ["iris"], hung={"webhook": hung.url}, asks=asks, all={"webhook": added.url})
        assert "[notify] is not applied: all, asks, hung" in (await swarm.run("doctor")).out
        assert added.requests == []
        await swarm.members.apply()
        await until(lambda: hung.requests and added.taken)
        await ask(swarm, "iris", "reach pypi.org", kind="host")
        await until(lambda: hook.taken and len(added.taken) == 2)
        assert (kinds(hook), kinds(added)) == (["permission"], ["model_failing", "permission"])

        declare(swarm, ["iris"], hung={"webhook": hook.url, "on": ["offline"]})
        await swarm.members.apply()
        await until(lambda: len(hook.taken) == 3)  # The mended one has kept its backlog.
        await show(swarm, "iris", "offline", reason="its disk is full")
        await until(lambda: "offline" in kinds(hook))
        assert (len(added.taken), list(read_state(swarm.dir).backlogs)) == (2, ["hung"])


async def test_what_an_agent_writes_carries_no_token_and_passes_for_nothing_of_ours(
    swarm, quick, hook, monkeypatch
):
    monkeypatch.setenv("SOME_API_KEY", "a-decoy-in-the-environment")
    write_text(swarm.dir.dashboard / "operator.token", "a-decoy-of-the-dashboard\n")
    seed = swarm.dir.controller_key.read_text().strip()
    declare(swarm, ["iris"], it={"webhook": hook.url})
    await swarm.members.apply()
    secrets = ["a-decoy-in-the-environment", "a-decoy-of-the-dashboard", seed, hook.url]
    await ask(swarm, "iris", " ".join([*secrets, "Bearer " + "x" * 20]), id="1; rm -r ~")
    flood = [Alert("question", f"no{'o' * number}", "") for number in range(100)]
    await show(swarm, "iris", "idle", *flood)
    async with notifying(swarm):
        await until(lambda: len(hook.taken) == 2)
    alert, asked = sorted(hook.taken, key=lambda one: one["kind"])
    assert asked["text"] == "iris: [hidden] [hidden] [hidden] [hidden] Bearer [hidden]"
    assert asked["mend"] == "`swarm-controller answer ID TEXT`"
    assert (alert["kind"], "and 13 more" in alert["text"]) == ("alert", True)


async def test_a_damaged_state_file_is_told_of_and_stops_nothing(swarm, quick, hook, caplog):
    declare(swarm, ["iris"], it={"webhook": hook.url})
    await swarm.members.apply()
    write_text(swarm.dir.notify / "state.json", '{"topics": [')
    await show(swarm, "iris", "parked", DOWN)
    async with notifying(swarm):
        await until(lambda: hook.taken)
    assert "notifications start afresh" in caplog.text


async def test_an_agent_is_not_called_offline_while_it_may_be_starting(swarm, monkeypatch):
    names = ["died-before", "dies", "new", "restarts", "stale"]
    declare(swarm, names)
    await swarm.members.apply()
    earlier = datetime.now(UTC) - timedelta(minutes=1)
    await show(swarm, "died-before", "offline", reason="its heartbeat stopped", since=earlier)
    for name in ("new", "restarts"):
        await swarm.controller.send(name, "hi")
    for name in ("dies", "restarts"):
        await show(swarm, name, "idle")
    await show(swarm, "stale", "idle", Alert("settings_stale", "the broker did not answer", ""))
    monkeypatch.setattr(watcher, "START_SECONDS", 3600)
    async with watching(swarm) as (one, _):
        await one.look()
        await show(swarm, "dies", "offline", reason="its disk is full")
        await show(swarm, "restarts", "offline", reason=STOPPED)
        assert [each.agent for each in await one.look() if not each.doubtful] == ["dies"]
        monkeypatch.setattr(watcher, "START_SECONDS", 0)
        assert [each.agent for each in await one.look() if not each.doubtful] == names


async def test_a_broker_that_stays_away_is_told_of_and_ends_no_alert(swarm, monkeypatch):
    declare(swarm, ["iris"])
    await swarm.members.apply()
    await show(swarm, "iris", "parked", DOWN)
    async with watching(swarm) as (one, _):
        await one.look()
        await swarm.broker.kill()
        assert await one.look() is None
        monkeypatch.setattr(watcher, "START_SECONDS", 0)
        assert [each.kind for each in await one.look()] == ["model_failing", "broker_away"]


async def test_a_parked_agent_that_tries_again_is_still_in_trouble(swarm):
    declare(swarm, ["iris"])
    await swarm.members.apply()
    async with watching(swarm) as (one, _):
        await show(swarm, "iris", "parked", DOWN)
        parked = await one.look()
        await show(swarm, "iris", "thinking", turn="retry")
        assert await one.look() == await one.look() == parked != []
        await show(swarm, "iris", "thinking", turn="next")
        assert await one.look() == []


async def test_idle_agents_are_read_ten_at_a_time_and_trouble_at_once(swarm, monkeypatch):
    names = [f"a{number}" for number in range(40)]
    declare(swarm, names)
    await swarm.members.apply()
    reads, read = [], watcher.status.read
    monkeypatch.setattr(watcher.status, "read", lambda *a: (reads.append(a[2]), read(*a))[1])
    async with watching(swarm) as (one, _):

        async def settled():
            return (await one.look(), len(reads[-1])) == ([], 10)

        await until(settled)
        monkeypatch.setattr(watcher, "_AGENTS_A_ROUND", 0)
        await show(swarm, "a7", "parked", DOWN)
        await swarm.forge("agent-dead.a9", {})

        async def both():
            return {each.agent for each in await one.look()} == {"a7", "a9"}

        await until(both)


@pytest.mark.parametrize("budget", [0.1, 25])
async def test_a_budget_is_low_from_80_percent_until_it_is_spent(swarm, budget):
    await swarm.add("iris", external=True)
    await swarm.controller.set_budget("iris", budget)

    async def alerts_at(share):
        spend = {day_of(datetime.now(UTC)): {"sonnet": round(budget * share, 9)}}
        await swarm.forge("agent-progress.iris", Progress(spend))
        return (await swarm.status("iris")).alerts

    assert await alerts_at(0.79) == await alerts_at(1) == []
    (alert,) = await alerts_at(0.8)
    assert alert.code == "budget_low"
    assert alert.text == f"it has spent ${budget * 0.8:.2f} of its daily budget of ${budget:.2f}"
    await swarm.controller.set_budget("iris", None)
    assert await alerts_at(0.8) == []
