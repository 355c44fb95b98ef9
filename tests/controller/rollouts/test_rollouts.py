"""Rollouts, with a real broker."""

import asyncio
import json
from contextlib import suppress
from datetime import UTC, datetime

import pytest
import tomlkit

from swarm_controller.rollouts import writing
from swarm_controller.store import rollouts
from swarm_host.files import write_text
from swarm_offline import ApiError, Response
from swarm_wire import SwarmError
from swarm_wire.agent_turns import TurnRecord, TurnRecords
from tests.support.mishaps import doomed
from tests.support.programs import PATIENCE_SECONDS, until

NAMES = ["a", "b", "c", "d", "e", "f"]


async def fleet(swarm, names=NAMES, *, running=True, **more):
    tables = {name: {"harness": "api"} for name in names}
    write_text(swarm.dir.config, tomlkit.dumps({"agents": tables, **more}))
    await swarm.members.apply()
    if running:
        swarm.launch(*names)
        for name in names:
            await swarm.shows(name, turn_state="idle")


async def settings(swarm):
    return {one.header.agent: one.requested for one in await swarm.controller.status()}


async def models(swarm):
    return [one.model for one in (await settings(swarm)).values()]


async def rounds(swarm, count, names=NAMES):
    for _ in range(count):
        await asyncio.gather(*(swarm.ask(name, "work") for name in names))


async def says(swarm, started, words):
    async def found():
        now = await swarm.controller.rollouts.get(started.id)
        return words in f"{now.state}: {now.reason}" and now

    return await until(found)


def priced(opus_tokens):
    """At 400, opus costs what sonnet does."""
    return lambda one: Response("ok", 0, opus_tokens if "opus" in one.model else 1000)


async def test_a_good_model_spreads_in_steps_but_never_on_silence(swarm):
    await fleet(swarm)
    http, swarm.model.script = await swarm.serve(), priced(400)
    await swarm.controller.pause("a,b")
    await swarm.ask("f", "work")
    ran = await swarm.run("rollout", "start", "@all", "--model", "opus", "--turns", "4", "--json")
    started = await swarm.controller.rollouts.get(ran.json["id"])
    assert (ran.err, started.canaries) == ("", ("f", "c"))
    await swarm.controller.resume("a,b")
    await rounds(swarm, 3, "abde")
    await says(swarm, started, "canary: too little evidence: 0 of 4 turns were done on the new")

    await rounds(swarm, 2, "cf")
    await says(swarm, started, "spreading: too little evidence")
    assert (await models(swarm)).count("opus") == 3
    await rounds(swarm, 2)
    assert (await swarm.run("rollout", "wait", started.id)).code == 0
    assert await models(swarm) == ["opus"] * 6
    (listed,) = (await swarm.run("rollout", "list", "--json")).json
    assert (listed["state"], listed["figures"]["new"]["failed"]) == ("done", 0)
    assert (await http.get("/api/rollouts")).json() == [listed]
    assert f'rollout="{started.id}",state="done"}} 1.0' in (await http.get("/metrics")).text


async def test_a_dear_model_is_put_back_exactly_and_the_operator_is_told_the_figures(swarm):
    told = swarm.root / "told"
    await fleet(swarm, notify={"it": {"command": ["tee", "-a", str(told)], "on": ["rollout"]}})
    await swarm.controller.set("a", model="sonnet", effort="low", max_subagents=3)
    await swarm.serve()
    before, swarm.model.script = await settings(swarm), priced(2000)
    started = await swarm.controller.rollouts.start("@all", model="opus", effort="high", turns=4)
    await swarm.controller.set_max_subagents("a", 3)  # Which is none of the rollout's business.
    await rounds(swarm, 2)
    ended = await swarm.controller.rollouts.wait(started.id, timeout=PATIENCE_SECONDS)
    assert (ended.state, ended.changed, ended.taken_out) == ("rolled_back", ("a", "b"), ())
    assert await settings(swarm) == before
    assert (await swarm.controller.history("b"))[-1].inference == {}

    notification = json.loads(await until(lambda: told.exists() and told.read_text()))
    assert (notification["kind"], notification["agents"]) == ("rollout", ["a", "b"])
    assert "was rolled back: a turn costs" in notification["text"]
    assert "new: 2 agent(s), 4 turn(s), 0 failed, 0 park(s), $0.0" in notification["text"]
    by_it = [one async for one in swarm.controller.audit("b") if one.by == f"rollout {ended.id}"]
    assert [(one.action, one.after.get("model")) for one in by_it] == [
        ("rollout set", "opus"),
        ("rollout put-back", None),
        ("rollout end", None),
    ]


@pytest.mark.parametrize("status", [404, 400])
async def test_a_model_that_parks_a_canary_is_rolled_back_and_its_mail_is_answered(swarm, status):
    await swarm.claude("iris")
    await swarm.add("atlas")
    await swarm.serve()
    error = ApiError(status, "No.", "not_found_error" if status == 404 else "invalid_request_error")
    swarm.model.script = lambda request: error if "opus" in request.model else "fine"
    started = await swarm.controller.rollouts.start("@all", model="opus")
    assert await swarm.ask("iris", "work") == "[scripted] fine"
    ended = await says(swarm, started, "rolled_back")
    assert ("iris" in ended.reason, await swarm.controller.dead_letters()) == (True, [])


async def test_an_outage_that_hits_both_groups_blames_nobody(swarm):
    await fleet(swarm, "ab")
    await swarm.serve()
    started = await swarm.controller.rollouts.start("@all", model="opus", turns=2)
    swarm.model.script = lambda _: ApiError(401, "No.", "authentication_error")
    for name in "ab":
        await swarm.controller.send(name, "work")
    await says(swarm, started, "canary: an outage has hit both groups")
    await swarm.at_least(3, "turn_ended", "a", code="outage")
    swarm.model.script = priced(400)
    await swarm.controller.resume("@all")
    await rounds(swarm, 2, "ab")
    await says(swarm, started, "done")


async def test_a_persons_change_wins_and_takes_that_agent_out(swarm):
    await fleet(swarm, running=False)
    controller = swarm.controller
    await controller.set_model("d", "haiku")
    started = await controller.rollouts.start("@all", model="opus", effort="max", canary=3)
    await controller.set_model("a,d", "haiku")
    await controller.set_model("b", "opus")
    ended = await controller.rollouts.abort(started.id)
    assert (ended.state, ended.taken_out) == ("aborted", ("a", "d", "b"))
    assert await models(swarm) == ["haiku", "opus", None, "haiku", None, None]
    assert {one.effort for one in (await settings(swarm)).values()} == {None}

    started = await controller.rollouts.start("@all", model="fable", canary=1)
    await controller.set_model("d", "haiku")  # Which it has already.
    await controller.rollback("b")
    hub = await swarm.raw_controller()
    await hub.request("$KV.agent-inference.e", b'{"model":"by-an-older-controller"}')
    await swarm.members.remove_agent("f")
    assert (await swarm.run("rollout", "promote", started.id, "--json")).json["state"] == "done"
    assert await models(swarm) == ["fable", "opus", "fable", "haiku", "by-an-older-controller"]


async def test_canaries_that_are_taken_out_are_replaced_while_there_are_enough(swarm):
    await fleet(swarm, "abc", running=False)
    await swarm.serve()
    started = await swarm.controller.rollouts.start("@all", model="opus")
    await swarm.controller.set_model("a", "haiku")

    async def replaced():
        return await models(swarm) == ["haiku", "opus", None]

    await until(replaced)
    await swarm.controller.set_model("c", "haiku")
    await says(swarm, started, "aborted: too few of its agents are left")
    assert await models(swarm) == ["haiku", None, "haiku"]


async def test_an_agent_that_has_the_model_from_swarm_toml_is_left_out(swarm):
    await fleet(swarm, "ab")
    await swarm.claude("c", model="opus")
    assert (await swarm.controller.rollouts.start("@all", model="opus")).agents == ("a", "b")


async def test_a_restore_leaves_no_agent_on_a_model_that_was_only_being_tried(swarm):
    await fleet(swarm, running=False)
    controller = swarm.controller
    await controller.set_model("a,f", "haiku")
    then = await controller.rollouts.start("@all", model="opus")
    await swarm.members.backup(backup := swarm.root / "backup")
    await controller.rollouts.abort(then.id)
    await swarm.add("late")
    await controller.set_model("f", "fable")
    await controller.rollouts.start("@all", model="haiku", canary=5)
    await swarm.members.restore(backup, overwrite=True, keep_members=True)
    assert await models(swarm) == ["haiku", None, None, None, None, "haiku", None]
    assert [one.state for one in await controller.rollouts.list()] == ["aborted"] * 2


async def test_two_rollouts_cannot_hold_one_agent(swarm):
    await fleet(swarm, running=False)
    starts = [swarm.controller.rollouts.start(f"a,{other}", model="opus") for other in "bcde"]
    results = await asyncio.gather(*starts, return_exceptions=True)
    (won,) = await swarm.controller.rollouts.list()
    assert [f"{won.id} holds a" in str(one) for one in results].count(True) == 3


@pytest.mark.parametrize(("verb", "left"), [("promote", "opus"), ("abort", None)])
async def test_killed_at_any_write_it_is_finished_by_the_next_controller(swarm, verb, left):
    await fleet(swarm, "abc", running=False)
    async with doomed(swarm) as one:

        async def start_and_end(controller):
            started = await controller.rollouts.start("@all", model="opus", canary=2)
            await getattr(controller.rollouts, verb)(started.id)

        for writes in range(100):
            survived = await one.survives(writes, start_and_end)
            for name in await rollouts.read_open(one.link):
                if (await writing.carry_out(one.link, name)).ended_at is None:
                    assert await models(swarm) == ["opus", "opus", None]
                    await getattr(swarm.controller.rollouts, verb)(name)
            if await swarm.controller.rollouts.list():
                assert await models(swarm) == [left] * 3
            assert await rollouts.read_open(one.link) == {}
            await swarm.controller.unset("@all", "model")
            if survived:
                break
    assert 10 < writes < 99


@pytest.mark.parametrize("how", ["abort", "unset"])
async def test_a_frozen_controller_cannot_undo_what_came_after(swarm, how):
    await fleet(swarm, "ab", running=False)
    await swarm.controller.unset("@all", "model")
    async with doomed(swarm) as zombie:
        zombie.freezes_at = "$KV.agent-inference"
        starting = asyncio.create_task(zombie.controller.rollouts.start("@all", model="opus"))
        await zombie.frozen.wait()
        (started,) = await swarm.controller.rollouts.list()
        if how == "abort":
            await swarm.controller.rollouts.abort(started.id)
        else:
            await swarm.controller.unset("a", "model")
        zombie.thaw.set()
        with suppress(SwarmError):
            await starting
    assert await models(swarm) == [None, None]


async def test_evidence_outlasts_kill_9_of_the_controller_and_is_not_counted_twice(swarm):
    await fleet(swarm, "ab", running=False)
    serve = swarm.background("serve", "--http-port", "0")
    started = await swarm.controller.rollouts.start("@all", model="opus", turns=3)

    async def report(agent, model, usd, *ids):
        made = [TurnRecord(one, datetime.now(UTC), 0, "done", model, usd=usd) for one in ids]
        await swarm.forge(f"agent-turns.{agent}", TurnRecords(made), {"turns": "nonsense"})

    await report("b", "sonnet", 1, "x", "y", "z")
    await report("a", "sonnet", 1, "on the old model")
    await report("a", "opus", 3, "x", "y", "y")
    await says(swarm, started, "2 of 3 turns were done on the new")
    await report("a", "opus", 3, "y")
    await report("b", "sonnet", 1, "w")

    async def figures():
        found = (await swarm.controller.rollouts.get(started.id)).figures
        return (found.old.turns == 4 or found.new.turns > 2) and found

    assert (await until(figures)).new.turns == 2
    await serve.kill()
    await report("a", "opus", 3, "z")
    swarm.background("serve", "--http-port", "0")
    await says(swarm, started, "rolled_back: a turn costs 3.00 times")


async def test_mistakes_are_refused_and_change_nothing(swarm):
    await fleet(swarm, "ab", running=False)
    for words, refusal in (
        ("start @all", "nothing to try"),
        ("start a --model opus", "none to compare with"),
        ("start @all --model opus --canary 2", "--canary is from 1 to 1"),
        ("start @all --model opus --max-failure-rate 10", "a share from 0 to 1"),
        ("start @all --model opus --max-cost-ratio nan", "above 0"),
        ("start @all --model opus --turns 0", "--turns is from 1"),
    ):
        assert refusal in (await swarm.run("rollout", *words.split())).refusal(2)
    slip = await swarm.run("rollout", "start", "@all", "--model", "opsu")
    assert "did you mean opus" in slip.refusal()
    assert "no rollout has the id" in (await swarm.run("rollout", "abort", "nothing")).refusal()
    assert (await swarm.run("rollout")).out == "no rollouts\n"
    ran = await swarm.run("rollout", "start", "@all", "--effort", "low")
    assert "until `up` or `serve` runs" in ran.err
    await swarm.controller.rollouts.abort(name := ran.out.partition(":")[0])
    assert "has ended" in (await swarm.run("rollout", "promote", name)).refusal()
