"""Shared budgets, with real agents."""

import asyncio
import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest
import tomlkit

from swarm_controller.pools import settling
from swarm_controller.store import pools
from swarm_controller.store.directory import DirectoryReader
from swarm_host.files import write_text
from swarm_wire.agent_progress import Progress
from tests.support.mishaps import doomed
from tests.support.programs import until
from tests.support.scripts import Gate, call, costing, read, speaker
from tests.support.tap import Tap


def endless(usd):
    """For the `api` harness."""
    return lambda _: costing(usd, call("peer", action="list"))


async def parked_by(swarm, name, code):
    async def alert():
        header = (await swarm.status(name)).header
        found = [one for one in header.alerts if one.code == code]
        return header.turn_state == "parked" and found and header

    return await until(alert, 90)


async def pool(swarm):
    (found,) = await swarm.controller.budgets.shared()
    return found


async def test_a_team_parks_at_its_pool_says_so_and_goes_on_when_it_is_raised(swarm):
    await swarm.claude("iris", tags=["builders"])
    await swarm.add("idle", "dead", harness="api", tags=["builders"])
    await swarm.api("outsider")
    await swarm.start("idle")
    told = swarm.root / "told"
    receiver = tomlkit.dumps({"notify": {"it": {"command": ["tee", "-a", str(told)]}}})
    write_text(swarm.dir.config, f"{swarm.dir.config.read_text()}\n{receiver}")
    await swarm.members.apply()
    http = await swarm.serve()
    ran = await swarm.run("set-budget", "@builders", "1", "--shared", "--per", "total")
    assert (ran.out, ran.err) == ("@builders: $1.00 in total, shared by 3 agent(s)\n", "")

    gate, words = Gate(costing(0.1, read("x"))), "the shared budget of @builders ($1.00 in total)"
    swarm.model.script = lambda request: (
        gate(request) if len(swarm.model.requests) == 9 else costing(0.1, read("x"))
    )
    receipt = await swarm.controller.send("iris", "work")
    await until(lambda: told.exists() and told.read_text())
    low = json.loads(told.read_text().splitlines()[0])
    assert (low["kind"], low["text"]) == ("budget_low", f"idle, iris: 80% of {words} is spent")
    found, now = await pool(swarm), datetime.now(UTC)
    assert found.used_usd == pytest.approx(0.8)
    assert now < found.runs_out_at < now + timedelta(minutes=5)
    gate.open()

    header = await parked_by(swarm, "iris", "budget_spent")
    assert (header.reason, header.until) == (f"{words} is spent", None)
    assert await swarm.spent("iris") == 1
    assert "swarm-controller budgets\n" in (await swarm.run("report")).out
    assert "$1.00 (100%)" in (await swarm.run("budgets")).out
    metric = 'hive_swarm_pool_used_usd{per="total",pool="@builders"} 1.0'
    assert metric in (await http.get("/metrics")).text

    swarm.model.script = lambda _: costing(0.1)
    await swarm.ask("outsider", "you are not bound")
    await swarm.add("late", harness="api", tags=["builders"])
    await swarm.start("late")
    await parked_by(swarm, "late", "budget_spent")
    body = {"agents": "@builders", "usd": 2, "shared": True, "per": "total"}
    assert (await http.post("/api/set-budget", json=body)).json()["used_usd"] >= 1
    assert await swarm.answer("iris", receipt) == "[scripted] done"
    await swarm.ask("late", "work")
    assert (await pool(swarm)).used_usd == pytest.approx(1.2)


async def test_an_agent_is_bound_by_each_limit_and_names_the_one_that_parked_it(swarm):
    await swarm.api("iris")
    await swarm.serve()
    budgets, swarm.model.script = swarm.controller.budgets, endless(0.1)
    assert (await swarm.run("set-timezone", " asia/kolkata")).out.endswith("Asia/Kolkata\n")
    await swarm.controller.set_budget("iris", 0.2)
    await budgets.share("@all", 0.4, per="week")
    await budgets.share("iris", 0.6, per="month")
    await swarm.controller.send("iris", "work")
    for spent, reason, lift in (
        (0.2, "its daily budget of $0.20", lambda: swarm.controller.set_budget("iris", None)),
        (0.4, "the shared budget of @all ($0.40 a week)", lambda: budgets.lift("@all")),
        (0.6, "the shared budget of iris ($0.60 a month)", lambda: swarm.controller.pause("iris")),
    ):
        header = await swarm.shows("iris", turn_state="parked", reason=f"{reason} is spent")
        assert (header.spend_today_usd, f"{header.until:%H:%M}") == (spent, "18:30")
        await lift()
    assert [(one.kind, one.per) for one in await budgets.list()] == [("shared", "month")]


async def test_with_no_controller_agents_use_their_allowances_and_a_cut_off_one_stops(swarm):
    await swarm.add("iris", "far", harness="api")
    async with Tap(swarm.dir.url()) as tap:
        await swarm.start("iris")
        far = await swarm.start("far", "--url", tap.url)
        ran = await swarm.run("set-budget", "@all", "4", "--shared")
        assert "until `up` or `serve` runs" in ran.err
        gate, spend = Gate(endless(0.1)(None)), endless(0.1)
        swarm.model.script = lambda request: (gate if speaker(request) == "far" else spend)(request)
        await swarm.controller.send("far", "work")
        await gate.reached()
        tap.stop()
        gate.open()

        await swarm.controller.send("iris", "work")
        header = await parked_by(swarm, "iris", "allowance_used")
        assert "has used its allowance of the shared budget of @all" in header.reason
        assert (header.spend_today_usd, (await swarm.status("iris")).pending) == (0.5, 1)

        # The controller cannot tell that `far` is alive, and gives its allowance away.
        await swarm.serve()
        await parked_by(swarm, "iris", "budget_spent")
        assert [speaker(one) for one in swarm.model.requests].count("far") == 1
        tap.release()
        await parked_by(swarm, "far", "budget_spent")
        assert len(swarm.model.requests) == 41
        assert (await pool(swarm)).used_usd == pytest.approx(4.1)
        await far.stop_now()


@pytest.mark.timeout(400)
async def test_100_agents_on_four_hives_keep_to_a_pool_while_two_controllers_are_killed(swarm):
    names = [f"a{number}" for number in range(100)]
    write_text(swarm.dir.config, tomlkit.dumps({"agents": {a: {"harness": "api"} for a in names}}))
    await swarm.members.apply()
    for hive in range(4):
        swarm.launch(*names[hive::4], "--hive", f"hive-{hive}")
    swarm.model.script, model = endless(0.05), swarm.model

    def controller(name):
        broker = ("--url", swarm.dir.url(), "--key-file", swarm.dir.controller_key)
        return swarm.background("serve", "--http-port", "0", "--dir", swarm.root / name, *broker)

    controllers = [controller("one"), controller("two")]
    await swarm.controller.budgets.share("@all", 15, per="total")
    await asyncio.gather(*(swarm.controller.send(name, "work") for name in names))
    for calls in (60, 180):
        await until(lambda calls=calls: len(model.requests) >= calls, 150)
        await controllers.pop(0).kill()
        controllers.append(controller(f"after-{calls}"))

    async def all_are_parked():
        headers = [one.header for one in await swarm.controller.status()]
        return all("is spent" in (one.reason or "") for one in headers)

    await until(lambda: len(model.requests) >= 300, 150)
    await until(all_are_parked, 90)
    assert len(model.requests) < 300 + len(names)
    assert (await pool(swarm)).used_usd == pytest.approx(0.05 * len(model.requests))
    assert all(one.pending == 1 for one in await swarm.controller.status())


async def test_a_frozen_controller_cannot_give_an_allowance_that_was_since_taken_back(swarm):
    await swarm.add("iris")
    async with doomed(swarm) as zombie:
        zombie.freezes_at = "$KV.agent-control"
        sharing = asyncio.create_task(zombie.controller.budgets.share("iris", 100))
        await zombie.frozen.wait()
        await swarm.controller.budgets.share("iris", 0)
        revisions = await control_revisions(swarm)
        zombie.thaw.set()
        await sharing
    assert await control_revisions(swarm) == revisions
    (allowance,) = (await swarm.controller.limits("iris")).allowances.values()
    assert (allowance.up_to, allowance.level) == (0, "spent")


async def control_revisions(swarm):
    hub = await swarm.raw_controller()
    return (await hub.jetstream().stream_info("KV_agent-control")).state.last_seq


async def test_a_change_that_is_killed_at_any_write_is_finished_by_the_next_controller(swarm):
    await swarm.add("iris", "atlas")
    async with doomed(swarm) as one:
        for writes in range(100):
            shared = await one.survives(writes, lambda it: it.budgets.share("@all", 5))
            await settling.settle_all(one.link)
            if not await pools.keys(one.link):
                continue
            assert all([(await swarm.controller.limits(a)).allowances for a in ("iris", "atlas")])
            lifted = await one.survives(writes, lambda it: it.budgets.lift("@all"))
            await settling.settle_all(one.link)
            assert await pools.keys(one.link) == []
            assert not (await swarm.controller.limits("iris")).allowances
            if shared and lifted:
                break
    assert 4 < writes < 99


async def test_a_pool_outlives_a_backup_and_binds_still_if_the_broker_loses_it(swarm):
    agent = await swarm.api("iris")
    await swarm.controller.budgets.share("@all", 1, per="total")
    await agent.stop()
    await swarm.forge("agent-progress.iris", Progress(earlier_usd=1))
    await swarm.members.apply()
    await swarm.members.backup(backup := swarm.root / "backup")
    await swarm.start("iris")
    await parked_by(swarm, "iris", "budget_spent")

    await swarm.broker.kill()
    shutil.rmtree(swarm.dir.broker / "data")
    await swarm.start_broker()
    await swarm.members.apply()
    await swarm.shows("iris", turn_state="parked", carried=("allowances",))
    await swarm.controller.budgets.lift("@all")
    await swarm.shows("iris", turn_state="idle")

    await swarm.members.restore(backup, overwrite=True)
    await parked_by(swarm, "iris", "budget_spent")
    assert (await pool(swarm)).used_usd == 1


async def test_a_backup_brings_back_each_missing_pool_and_no_allowance_without_one(swarm):
    await swarm.add("iris", "atlas", "stray")
    budgets, hub = swarm.controller.budgets, await swarm.raw_controller()
    await budgets.share("iris", 1)
    await budgets.share("atlas", 1)
    stray = b'{"allowances":{"gone":{"pool":"gone","up_to":0,"serial":1}}}'
    await hub.request("$KV.agent-control.stray", stray)
    await swarm.members.backup(backup := swarm.root / "backup")
    await budgets.share("atlas", 2)
    await budgets.lift("iris")
    await swarm.members.restore(backup, overwrite=True)
    assert {one.name: one.usd for one in await budgets.shared()} == {"iris": 1, "atlas": 2}
    assert (await swarm.controller.limits("iris")).allowances
    assert not (await swarm.controller.limits("stray")).allowances
    restored = [one.after async for one in swarm.controller.audit() if one.action == "restore"]
    assert {"shared_by": "iris", "per": "day", "budget_usd": 1} in restored


async def test_a_pool_of_another_period_is_pointed_out(swarm):
    await swarm.add("iris")
    await swarm.controller.budgets.share("@all", 1, per="total")
    ran = await swarm.run("set-budget", "@all", "100", "--shared")
    assert "They also share $1.00 in total, which `--per total` changes." in ran.err


async def test_a_removed_agents_spend_stays_counted(swarm):
    await swarm.add("iris", "atlas")
    await swarm.controller.budgets.share("@all", 5)
    await swarm.forge("agent-progress.iris", Progress(earlier_usd=2))
    await swarm.members.remove_agent("iris")
    await swarm.add("iris")
    async with doomed(swarm) as one:
        (key,) = await pools.keys(one.link)
        assert await settling.settle(one.link, DirectoryReader(one.link), key)
    assert (await pool(swarm)).used_usd == 2


async def test_mistakes_are_refused_and_change_nothing(swarm):
    await swarm.add("iris", tags=["builders"])
    for words, code, refusal in (
        ("set-budget @bilders 5 --shared", 1, "did you mean builders"),
        ("set-budget iris 5 --shared --per year", 2, "use day, week, month, total"),
        ("set-budget iris 5 --per week", 2, "add --shared"),
        ("set-budget iris 9999999 --shared", 2, "from 0 to 1000000"),
        ("set-budget iris none --shared", 1, "has no such shared budget"),
        ("set-timezone Mars/Olympus", 2, "is no time zone"),
    ):
        assert refusal in (await swarm.run(*words.split())).refusal(code)
    (own,) = (await swarm.run("budgets", "--json")).json
    assert (own["kind"], own["usd"], own["timezone"]) == ("agent", 25, "UTC")
