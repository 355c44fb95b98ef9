"""What an agent runs on."""

import asyncio
import itertools
import json

import pytest

import hive_agent
from hive_agent.state import settings
from swarm_controller import Controller, NotInEffect
from swarm_wire import agent_inference
from swarm_wire.agent_inference import AgentInference, Effective, Effort
from swarm_wire.client.background import in_background
from tests.support.programs import until
from tests.support.rig import WORKER


async def test_each_of_the_16_combinations_of_sources_gives_the_right_model_and_effort(swarm):
    values = {
        "swarm": ("opus", "max"),
        "agent_nix": ("haiku", "high"),
        "local_file": ("my-model", "low"),
        "default": ("sonnet", "medium"),
    }
    combinations = {
        f"agent-{n}": pair for n, pair in enumerate(itertools.product(values, repeat=2))
    }
    for name, winners in combinations.items():
        # The winner is set, and so is every source below it, which it must beat.
        is_set = [list(values)[list(values).index(winner) :] for winner in winners]
        declared = {}
        for index, field in enumerate(("model", "effort")):
            if "agent_nix" in is_set[index]:
                declared[field] = values["agent_nix"][index]
            if "local_file" in is_set[index]:
                swarm.dir.harness_dir(name).mkdir(parents=True, exist_ok=True)
                path = swarm.dir.harness_dir(name) / f"hyperhive-{field}"
                path.write_text(values["local_file"][index])
        await swarm.add(name, command=WORKER, **declared)
        if winners[0] == "swarm":
            await swarm.controller.set_model(name, "opus")
        if winners[1] == "swarm":
            await swarm.controller.set_effort(name, "max")
    swarm.launch(*combinations)

    for name, (model_source, effort_source) in combinations.items():
        model, effort = values[model_source][0], values[effort_source][1]
        assert await swarm.ask(name, "hi") == f"QUIET {model} {effort} read: hi"
        header = await swarm.shows(name, turn_state="idle")
        assert header.effective == Effective(model, effort, model_source, effort_source)


async def test_each_effort_reaches_the_request_that_claude_code_sends(swarm):
    await swarm.claude("iris", env={"CLAUDE_CODE_EFFORT_LEVEL": "low"})
    await swarm.controller.set_model("iris", "opus")
    for effort in Effort:
        await swarm.controller.set_effort("iris", effort)
        await swarm.ask("iris", f"at {effort}")
        request = swarm.model.requests[-1]
        assert (request.prompt, request.effort) == (f"at {effort}", effort)
        assert "opus" in request.model


async def test_flags_count_as_declared_at_deployment(swarm):
    await swarm.add("iris", command=WORKER, model="opus", effort="low")
    await swarm.start("iris", "--model", "haiku")
    header = await swarm.shows("iris", turn_state="idle")
    assert header.effective == Effective("haiku", "low", "agent_nix", "agent_nix")


async def test_local_files_are_read_afresh_however_they_were_saved(swarm):
    await swarm.worker("iris")
    folder = swarm.dir.harness_dir("iris")
    for encoding, model, effort in [
        ("utf-8-sig", "opus\r\n", "High\r\n"),
        ("utf-8", "\n  haiku \t\n\n", " low "),
        ("utf-16", "Opus\r\n", "MAX\r\n"),
    ]:
        (folder / "hyperhive-model").write_bytes(model.encode(encoding))
        (folder / "hyperhive-effort").write_bytes(effort.encode(encoding))
        expected = f"QUIET {model.strip()} {effort.strip()} ".lower()
        assert (await swarm.ask("iris", "hi")).lower().startswith(expected)


async def test_a_local_file_that_makes_no_sense_is_ignored_and_the_header_says_so(swarm):
    await swarm.worker("iris")
    (swarm.dir.harness_dir("iris") / "hyperhive-model").write_text("--dangerous")
    assert await swarm.ask("iris", "hi") == "QUIET sonnet medium read: hi"
    assert "hyperhive-model is ignored" in (await swarm.status("iris")).header.notice


async def test_a_change_applies_from_the_next_turn_and_wait_says_so(swarm):
    await swarm.worker("iris")
    held = await swarm.hold("iris")
    waiting = swarm.background("set-model", "iris", "opus", "--wait")
    await until(lambda: "iris is mid-turn" in waiting.err)
    assert "thinking  sonnet (default) -> opus" in (await swarm.run("status")).out
    assert waiting.running
    swarm.release("iris")
    assert await waiting.ended() == 0
    assert "in effect" in waiting.out
    assert "sonnet" in await swarm.answer("iris", held)
    assert "opus" in await swarm.ask("iris", "hi")


async def test_wait_says_that_the_agent_is_offline_and_the_setting_is_kept(swarm):
    agent = await swarm.worker("iris")
    await swarm.controller.set_model("iris", "opus")
    await swarm.shows("iris", model="opus")
    await agent.stop()
    ran = await swarm.run("set-model", "iris", "haiku", "--wait")
    assert ran.code == 1
    assert "iris is offline" in ran.err
    await swarm.start("iris")
    await swarm.shows("iris", model="haiku", model_source="swarm")


async def test_the_last_header_of_a_stopped_agent_does_not_satisfy_a_wait(swarm):
    agent = await swarm.worker("iris")
    (change,) = await swarm.controller.set_model("iris", "opus")
    await swarm.controller.wait_in_effect(change)
    await agent.stop()
    with pytest.raises(NotInEffect, match="offline"):
        await swarm.controller.wait_in_effect(change, timeout=0)


async def test_a_setting_whose_signal_was_lost_is_read_before_the_next_turn(swarm):
    await swarm.worker("iris")
    await swarm.controller.set_model("iris", "haiku")
    await swarm.shows("iris", model="haiku")
    hub = await swarm.raw_controller()
    await hub.request(agent_inference.key_subject("iris"), b'{"model":"opus"}')
    assert "opus" in await swarm.ask("iris", "hi")


async def test_the_heartbeat_reads_the_key_too(swarm):
    await swarm.worker("iris")
    await swarm.controller.set_model("iris", "haiku")
    before = await swarm.shows("iris", model="haiku")
    hub = await swarm.raw_controller()
    await hub.request(agent_inference.key_subject("iris"), b'{"model":"opus"}')
    after = await swarm.shows("iris", model="opus")
    assert after.uptime_seconds > before.uptime_seconds


async def test_the_last_good_value_outlives_junk_a_lost_bucket_and_a_restart(swarm):
    agent = await swarm.worker("iris")
    await swarm.controller.set_model("iris", "opus")
    await swarm.shows("iris", model="opus")
    hub = await swarm.raw_controller()
    for junk in (b'{"effort":"turbo"}', b'{"model":"--help"}'):
        await hub.request(agent_inference.key_subject("iris"), junk)
        assert "opus" in await swarm.ask("iris", "hi")
        assert "does not decode" in (await swarm.status("iris")).header.settings_stale

    await hub.jetstream().delete_stream(agent_inference.STREAM)
    await agent.stop()
    await swarm.start("iris")
    header = await swarm.shows("iris", model="opus", model_source="swarm")
    assert "no longer has" in header.settings_stale

    await swarm.controller.set_model("iris", "haiku")
    await swarm.shows("iris", model="haiku", revision=1, settings_stale=None)


async def test_a_deleted_key_means_no_swarm_settings(swarm):
    await swarm.worker("iris")
    await swarm.controller.set_model("iris", "opus")
    await swarm.shows("iris", model="opus")
    bucket = await (await swarm.raw_controller()).jetstream().key_value(agent_inference.BUCKET)
    await bucket.delete("iris")
    assert "sonnet" in await swarm.ask("iris", "hi")
    assert (await swarm.controller.get("iris")).inference == AgentInference()


async def test_50_concurrent_writers_lose_nothing(swarm):
    agents = [f"agent-{n}" for n in range(13)]
    await swarm.add(*agents)
    writes = {
        Controller.set_model: ("model", "opus"),
        Controller.set_effort: ("effort", Effort.HIGH),
        Controller.set_subagent_models: ("subagent_models", ["haiku"]),
        Controller.set_max_subagents: ("max_subagents", 3),
    }
    work = list(itertools.product(agents, writes))[:50]
    all_connected = asyncio.Barrier(len(work))

    async def writer(agent, setter):
        async with Controller.connect(swarm.dir.root) as controller:
            await all_connected.wait()
            await setter(controller, agent, writes[setter][1])

    await asyncio.gather(*itertools.starmap(writer, work))
    for agent, setter in work:
        field, value = writes[setter]
        assert getattr((await swarm.controller.get(agent)).inference, field) == value


async def test_a_field_from_a_newer_controller_survives_our_rewrite(swarm):
    await swarm.add("iris")
    await swarm.controller.set_model("iris", "haiku")
    bucket = await (await swarm.raw_controller()).jetstream().key_value(agent_inference.BUCKET)
    await bucket.put("iris", b'{"top_p":0.50,"model":"haiku"}')
    await swarm.controller.set_effort("iris", "low")
    await swarm.controller.unset("iris", "model")
    assert (await bucket.get("iris")).value == b'{"effort":"low","top_p":0.50}'


async def test_the_settings_commands_set_unset_list_and_roll_back(swarm):
    await swarm.add("iris", "atlas", tags=["builders"])
    await swarm.add("echo")

    async def inference(agent="iris"):
        return (await swarm.run("get", agent, "--json")).json["inference"]

    changed = (await swarm.run("--json", "set-model", "@builders", " Opus ")).json_lines
    assert [change["agent"] for change in changed] == ["atlas", "iris"]
    await swarm.run("set-effort", "iris, echo", "High")
    await swarm.run("set-subagent-models", "@all", "none")
    await swarm.run("set-max-subagents", "iris", "0")
    whole = {"model": "opus", "effort": "high", "subagent_models": [], "max_subagents": 0}
    assert await inference() == whole
    assert await inference("echo") == {"effort": "high", "subagent_models": []}

    await swarm.run("unset", "iris", "effort", "subagent-models")
    assert await inference() == {"model": "opus", "max_subagents": 0}
    await swarm.run("rollback", "iris")
    assert await inference() == whole
    history = (await swarm.run("history", "iris", "--json")).json
    assert len(history) == 6
    await swarm.run("rollback", "iris", history[0]["revision"])
    got = (await swarm.run("get", "iris", "--json")).json
    assert got.keys() == {"agent", "inference", "revision", "effective", "turn_state"}
    assert got["inference"] == {"model": "opus"}
    assert got["revision"] > history[-1]["revision"]
    assert "no revision 999" in (await swarm.run("rollback", "iris", "999")).refusal()


async def test_setting_the_same_value_again_adds_no_revision(swarm):
    await swarm.add("iris")
    assert await swarm.controller.set_model("iris", "opus") == await swarm.controller.set_model(
        "iris", "opus"
    )


async def test_status_json_is_each_header_with_its_pending_mail(swarm):
    await swarm.worker("iris")
    await swarm.add("atlas")
    await swarm.controller.send("atlas", "hi")
    atlas, iris = json.loads((await swarm.run("status", "--json")).out)
    assert (atlas["agent"], atlas["turn_state"], atlas["pending"]) == ("atlas", "offline", 1)
    assert (iris["turn_state"], iris["model_source"], iris["pending"]) == ("idle", "default", 0)
    assert iris.keys() >= {"revision", "hive", "since", "version", "uptime_seconds", "cpus"}


def test_idle_agents_read_less_often_the_more_share_a_process():
    beats = [settings.beats_between_readings(agents) for agents in (1, 50, 51, 500, 10_000)]
    assert beats == [1, 1, 2, 10, 12]


async def test_in_a_crowd_only_a_busy_agent_reads_with_each_heartbeat(swarm, monkeypatch):
    monkeypatch.setattr(settings, "HEARTBEAT_SECONDS", 1)
    monkeypatch.setattr(settings, "beats_between_readings", lambda _: 3)
    await swarm.add("iris", command=WORKER)
    hub, heard = await swarm.raw_controller(), []

    async def hear(message):
        heard.append("beat" if message.subject.startswith("stored") else "read")

    async def readings_in(beats):
        heard.clear()
        await until(lambda: heard.count("beat") >= beats)
        return heard.count("read")

    await hub.subscribe("stored-state.iris", cb=hear)
    await hub.subscribe("$JS.API.DIRECT.GET.KV_agent-schedules.*.*.iris", cb=hear)
    async with in_background(lambda: hive_agent.run("iris", swarm_dir=swarm.dir.root)):
        await swarm.shows("iris", turn_state="idle")
        assert await readings_in(6) <= 3
        await swarm.forge("$KV.agent-control.iris", {"budget_usd": 7})  # With no signal.
        await swarm.shows("iris", budget_usd=7)
        held = await swarm.hold("iris")
        assert await readings_in(6) >= 4
        swarm.release("iris")
        await swarm.answer("iris", held)


async def test_signals_about_one_key_do_not_put_off_the_reading_of_the_others(swarm, monkeypatch):
    monkeypatch.setattr(settings, "HEARTBEAT_SECONDS", 1)
    await swarm.add("iris", command=WORKER)
    async with in_background(lambda: hive_agent.run("iris", swarm_dir=swarm.dir.root)):
        await swarm.shows("iris", turn_state="idle")

        async def keep_signalling():
            for number in itertools.count():
                await swarm.controller.set_model("iris", f"model-{number}")
                await asyncio.sleep(0.02)

        async with in_background(keep_signalling):
            await swarm.forge("$KV.agent-control.iris", {"paused": True})  # With no signal.
            await swarm.shows("iris", turn_state="paused")
