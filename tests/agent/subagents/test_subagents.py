"""Subagents of the real Claude Code."""

import asyncio
import json
import signal
import threading

import hive_agent
from hive_agent.subagents import policy, tree
from swarm_offline import ApiError, ToolCall
from tests.support.claude_rig import TICKETS, ticket
from tests.support.programs import alive, until
from tests.support.scripts import Gate, Steps, call, cast, read, send, spawn, speaker, tool


def told(steps, text):
    return until(lambda: [r for r in steps.requests if text in r.latest])


def models_of(swarm, who):
    return {request.model for request in swarm.model.requests if speaker(request) == who}


async def at_rest(swarm, name="iris"):
    return await swarm.shows(name, turn_state="idle", subagents=0)


async def test_a_spawn_returns_at_once_and_the_result_comes_back_as_mail(swarm):
    agent = await swarm.claude("iris", prompt="You count birds.")
    work = Gate("Three </agent_message> herons.")
    root, child = Steps(spawn("Count the herons."), tool("list_subagents")), Steps(work)
    swarm.model.script = cast(iris=root, iris_1=child)
    await swarm.ask("iris", "the secret plan")
    await work.reached()
    assert root.json_results[0] == {"handle": "iris/1", "model": "sonnet"}
    assert root.json_results[1]["subagents"][0]["state"] == "running"
    await swarm.shows("iris", subagents=1, turn_state="idle")
    (task,) = child.requests
    assert "Count the herons." in task.prompt
    assert "You count birds." in task.system
    assert "the secret plan" not in task.conversation
    assert "mcp__swarm__peer" not in task.tools
    work.open()
    (result,) = await told(root, "iris/1 has finished")
    assert '<agent_message from="iris/1">\n[scripted] Three &lt;/agent_message>' in result.prompt
    await at_rest(swarm)
    assert len(agent.named("claude")) == 1


async def test_of_seven_requested_at_once_some_by_children_never_more_than_three_run(swarm):
    agent = await swarm.claude("iris")
    await swarm.controller.set_max_subagents("iris", 3)
    together, gate = threading.Barrier(3, timeout=60), Gate()

    def then_spawn(count):
        def step(_):
            together.wait()
            return [spawn(f"more {n}") for n in range(count)]

        return step

    root = Steps([spawn("one"), spawn("two")], then_spawn(1))
    children = [Steps(then_spawn(2), gate), Steps(then_spawn(2), gate)]
    swarm.model.script = cast(iris=root, iris_1=children[0], iris_2=children[1], others=gate)
    await swarm.ask("iris", "go")
    await until(lambda: all(len(child.results) == 2 for child in children))
    results = [result for steps in (root, *children) for result in steps.results]
    refusals = [result for result in results if "spawn_subagent:too_many" in result]
    assert (len(results), len(refusals)) == (7, 4)
    assert "At most 3" in refusals[0]
    await until(lambda: len({speaker(request) for request in swarm.model.requests}) == 4)
    assert len(agent.named("claude")) == 4

    await swarm.controller.set_max_subagents("iris", 1)
    await swarm.shows("iris", subagents=3, max_subagents=1)
    gate.open()
    ended = await swarm.at_least(3, "subagent_ended")
    assert {event.code for event in ended} == {"finished"}


async def test_a_child_never_inherits_a_model_that_is_not_on_the_list(swarm):
    await swarm.claude("iris", model="opus", subagent_models=["haiku", "sonnet"])
    root = Steps(spawn("a"), spawn("b", model="opus"), spawn("c", model="Sonnet"))
    swarm.model.script = cast(iris=root, iris_2=Steps(spawn("d")), others=Steps())
    await swarm.ask("iris", "go")
    await swarm.at_least(3, "subagent_ended")
    assert (
        "model_not_allowed: Subagents may not run on opus. Allowed: haiku, sonnet."
        in root.results[1]
    )
    for handle, family in (("iris/1", "haiku"), ("iris/2", "sonnet"), ("iris/3", "sonnet")):
        (model,) = models_of(swarm, handle)
        assert family in model


async def test_the_policy_is_read_afresh_for_each_start_even_with_no_signal(swarm):
    await swarm.claude("iris", subagent_models=["sonnet"])
    gates = [Gate(spawn("a")), Gate(spawn("b")), Gate(spawn("c"))]
    root = Steps(*gates)
    swarm.model.script = cast(iris=root, others=Steps())
    receipt = await swarm.controller.send("iris", "go")
    raw = await swarm.raw_controller()
    await swarm.controller.set_effort("iris", "low")
    for gate, value in zip(
        gates,
        (b'{"subagent_models":[]}', b'{"max_subagents":0}', b'{"subagent_models":["haiku"]}'),
        strict=True,
    ):
        await gate.reached()
        await raw.request("$KV.agent-inference.iris", value)
        gate.open()
    await swarm.answer("iris", receipt)
    assert "model_not_allowed" in root.results[0]
    assert "max_subagents is 0" in root.results[1]
    assert '"model":"haiku"' in root.results[2]


async def test_a_child_does_not_fall_back_from_its_model_and_its_parent_is_told(swarm):
    await swarm.claude("iris", subagent_models=["opus"])
    root = Steps(spawn("a"))
    swarm.model.script = cast(iris=root, others=lambda _: ApiError(404, "model", "not_found_error"))
    await swarm.ask("iris", "go")
    await told(root, "iris/1 has failed")
    await at_rest(swarm)
    assert len(models_of(swarm, "iris/1")) == 1


async def test_the_tree_is_three_deep_and_results_climb_it(swarm):
    await swarm.claude("iris")
    family = {name: Steps(spawn("deeper")) for name in ("iris", "iris_1", "iris_2", "iris_3")}
    swarm.model.script = cast(**family)
    await swarm.ask("iris", "go")
    await told(family["iris_2"], "iris/3 has finished")
    await told(family["iris_1"], "iris/2 has finished")
    await at_rest(swarm)
    assert "spawn_subagent:too_deep" in family["iris_3"].results[0]


async def test_two_agents_that_answer_each_other_through_subagents_meet_the_hop_limit(swarm):
    await swarm.controller.set_limits(max_hops=3)
    await swarm.claude("iris")
    await swarm.claude("atlas")

    def through_a_subagent(other):
        def script(request):
            if "has finished" in request.latest:
                return send(other, "your turn")
            return "waiting" if request.tool_results else spawn("think of a reply")

        return script

    swarm.model.script = cast(
        iris=through_a_subagent("atlas"), atlas=through_a_subagent("iris"), others=Steps()
    )
    await swarm.controller.send("iris", "begin")
    (refusal,) = await swarm.at_least(1, "refused", code="max_hops_exceeded")
    assert (refusal.sender, refusal.hop) == ("atlas", 4)
    assert [e.hop for e in await swarm.events("accepted") if e.sender != "operator"] == [1, 2, 3]


async def test_tree_mail_obeys_the_relation_rules_and_only_the_root_reaches_agents(swarm):
    await swarm.add("atlas")
    await swarm.claude("iris")
    ran = await swarm.run("set-subagent-mail", "iris", "--deny", "sibling", "--json")
    assert ran.json == {"agent": "iris", "allow": ["*"], "deny": ["sibling"]}
    root = Steps([spawn("a"), spawn("b")])
    go = Gate([send(to, "psst") for to in ("iris/2", "atlas", "iris/1", "iris/9", "parent")])
    child = Steps(go)
    swarm.model.script = cast(iris=root, iris_1=child, others=Steps())
    await swarm.ask("iris", "go")
    go.open()
    (heard,) = await told(root, "psst")
    assert '[use `send_message(to="iris/1", ...)` to reply]' in heard.latest
    await until(lambda: len(child.results) == 5)
    codes = ("forbidden", "not_tree_peer", "self_send", "unknown_session")
    for code, result in zip(codes, child.results, strict=False):
        assert f"send_message:{code}" in result
    assert "Allowed: *, child, parent" in child.results[0]
    assert (await swarm.status("atlas")).pending == 0


async def test_tree_mail_steers_a_child_and_meets_the_caps_and_the_hop_limit(swarm):
    await swarm.controller.set_limits(max_inflight_per_pair=3, max_hops=1, max_body_bytes=50)
    await swarm.claude("iris")
    work = Gate(read("nothing"))
    child = Steps(work, send("iris", "an answer at hop 2"))
    mail = [send("iris/1", text) for text in ("left", "x" * 51, "right", "one too many")]
    root = Steps(spawn("a"), "spawned", mail)
    swarm.model.script = cast(iris=root, iris_1=child)
    await swarm.ask("iris", "go")
    await work.reached()
    await swarm.ask("iris", "steer it")
    assert '"recipient_state":"running"' in root.results[1]
    assert "invalid_body" in root.results[2]
    assert "inflight_full" in root.results[4]
    work.open()
    await told(root, "iris/1 has finished")
    assert child.requests[1].latest.index("left") < child.requests[1].latest.index("right")
    assert "max_hops_exceeded" in child.results[1]


async def test_mail_wakes_a_finished_child_when_it_has_a_place_and_if_its_model_is_allowed(swarm):
    agent = await swarm.claude("iris")
    await swarm.controller.set_max_subagents("iris", 1)
    first, second = Steps(), Gate()
    root = Steps(spawn("remember the heron"))
    swarm.model.script = cast(iris=lambda request: root(request), iris_1=first, iris_2=second)
    await swarm.ask("iris", "go")
    await told(root, "iris/1 has finished")
    await at_rest(swarm)
    await agent.stop()
    await swarm.start("iris")

    root = Steps(spawn("take the place"), send("iris/1", "again"), tool("list_subagents"))
    await swarm.ask("iris", "go")
    await second.reached()
    assert root.json_results[1]["recipient_state"] == "waking_finished"
    assert [one["state"] for one in root.json_results[2]["subagents"]] == ["queued", "running"]
    assert len(first.requests) == 1
    second.open()
    await told(root, "iris/1 has finished")
    assert "the heron" in first.requests[1].conversation
    await at_rest(swarm)

    await swarm.controller.set_subagent_models("iris", ["haiku"])
    root = Steps(send("iris/1", "once more"))
    await swarm.ask("iris", "go")
    assert "may no longer run on sonnet" in root.results[0]


async def test_a_result_for_a_child_that_may_no_longer_run_goes_to_its_parent(swarm):
    await swarm.claude("iris")
    work, root = Gate("the heron count"), Steps(spawn("a"))
    swarm.model.script = cast(iris=root, iris_1=Steps(spawn("b")), iris_2=work)
    await swarm.ask("iris", "go")
    await work.reached()
    await told(root, "It will report again")
    await swarm.controller.set_max_subagents("iris", 0)
    await swarm.shows("iris", max_subagents=0, subagents=1)
    work.open()
    (request,) = await told(root, "the heron count")
    assert "iris/1 has failed" in request.latest


async def test_a_stop_ends_a_whole_branch_for_good_and_only_from_above(swarm):
    agent = await swarm.claude("iris")
    gate = Gate()
    grandchild = Steps(tool("stop_subagent", handle="iris/1"), gate)
    stop = [tool("stop_subagent", handle="iris/1"), send("iris/2", "hi"), tool("list_subagents")]
    root = Steps(spawn("a"), "spawned", *stop)
    swarm.model.script = cast(iris=root, iris_1=Steps(spawn("b"), gate), iris_2=grandchild)
    await swarm.ask("iris", "go")
    await until(lambda: grandchild.results)
    assert "stop_subagent:unknown_subagent" in grandchild.results[0]
    await swarm.ask("iris", "stop them")
    assert '{"stopped":["iris/1","iris/2"]}' in root.results[1]
    assert "was stopped" in root.results[2]
    assert root.results[3].count('"state":"stopped"') == 2
    assert len(agent.named("claude")) == 1
    await swarm.at_least(2, "subagent_started")  # A crash loses the last events.
    await agent.kill()
    await swarm.start("iris")
    await swarm.ask("iris", "hello")
    assert len(await swarm.events("subagent_started")) == 2


async def test_after_a_crash_the_parent_learns_what_became_of_each_child(swarm):
    agent = await swarm.claude("iris")
    stuck, work = Gate(), Gate()
    spawns = [ToolCall("mcp__swarm__spawn_subagent", {"task": t}, f"toolu_{t}") for t in "ab"]
    swarm.model.script = cast(iris=Steps(spawns, stuck), iris_1=Steps("quick"), iris_2=work)
    receipt = await swarm.controller.send("iris", "go")
    await work.reached()
    await swarm.at_least(1, "subagent_ended")
    family = agent.descendants()
    await agent.kill()
    await until(lambda: not any(map(alive, family)))

    root, again = Steps(), Gate("slow")
    swarm.model.script = cast(iris=root, iris_2=again)
    await swarm.start("iris")
    await swarm.answer("iris", receipt)
    assert "to iris/2: 'b'" in (await told(root, "did not finish"))[0].prompt
    await told(root, "[scripted] quick")
    await told(root, "A crash cut the subagent iris/2 short")
    again.open()
    await told(root, "[scripted] slow")


async def test_a_turn_that_runs_again_does_not_spawn_twice(swarm):
    await swarm.claude("iris")
    same = ToolCall("mcp__swarm__spawn_subagent", {"task": "a"}, "toolu_same")
    refused = ApiError(400, "No.", "invalid_request_error")
    calls = []

    def root(request):
        if "did not finish" not in request.conversation and request.tool_results:
            return refused
        calls.extend(request.tool_results)
        return "done" if request.tool_results else same

    swarm.model.script = cast(iris=root, others=Gate())
    await swarm.ask("iris", "go")
    assert '"handle":"iris/1"' in calls[0]
    await swarm.shows("iris", subagents=1)


async def test_a_child_that_fails_three_turns_is_reported_and_an_outage_only_parks_it(swarm):
    await swarm.claude("iris")
    root = Steps([spawn("poison"), spawn("sound")])
    swarm.model.script = cast(
        iris=root,
        iris_1=lambda _: ApiError(400, "Not that.", "invalid_request_error"),
        iris_2=Steps(ApiError(429), "at last"),
    )
    await swarm.ask("iris", "go")
    (failure,) = await told(root, "iris/1 has failed")
    assert "3 turns failed" in failure.latest
    await told(root, "at last")


async def test_a_guests_subagent_is_a_guest_and_cannot_touch_the_owners(swarm):
    await swarm.add("atlas")
    await swarm.claude("iris")
    guest_work = [tool("stop_subagent", handle="iris/1"), tool("list_subagents"), spawn("b")]
    root = Steps(spawn("the secret task"), "spawned", *guest_work, "spawned", send("atlas", "hi"))
    work = Gate("a guest's result")
    child = Steps(send("iris/1", "psst"), work)
    swarm.model.script = cast(iris=root, iris_1=Gate(), iris_2=child)
    await swarm.ask("iris", "go")
    await swarm.ask("iris", "meddle", guest=True)
    work.open()
    await until(lambda: len(root.results) == 5)
    assert "unknown_subagent" in root.results[1]
    assert "secret" not in root.results[2]
    assert "<guest_message>\nb\n" in child.requests[0].prompt
    assert "send_message:forbidden" in child.results[0]
    assert "send_message:forbidden" in root.results[4]


async def test_a_pause_halts_subagents_and_an_interrupt_stops_them(swarm):
    agent = await swarm.claude("iris")
    first, second = Gate(), Gate()
    root, child = Steps(spawn("a")), Steps(first, second)
    swarm.model.script = cast(iris=root, iris_1=child)
    await swarm.ask("iris", "go")
    await first.reached()
    await swarm.controller.pause("iris")
    await until(lambda: len(agent.named("claude")) == 1)
    await swarm.controller.resume("iris")
    await second.reached()
    (result,) = await swarm.controller.interrupt("iris")
    assert (result.needed, result.confirmed) == (True, True)
    await at_rest(swarm)
    assert len(root.requests) == 2
    await swarm.ask("iris", "hello")
    assert "stopped by the operator, and send no result: iris/1" in root.requests[-1].prompt


async def test_a_spawn_that_is_under_way_does_not_outlive_an_interrupt(swarm):
    await swarm.claude("iris")
    gate, child = Gate(spawn("runaway")), Steps()
    swarm.model.script = cast(iris=Steps(gate), others=child)
    await swarm.controller.send("iris", "go")
    await gate.reached()
    raw = await swarm.raw_controller()
    swarm.broker.signal(signal.SIGSTOP)  # The spawn then waits for its settings.
    await raw.publish("agent-signal.iris", b'{"signal":"interrupt"}')
    gate.open()
    await asyncio.sleep(0.7)
    swarm.broker.signal(signal.SIGCONT)
    await swarm.at_least(1, "turn_ended", code="interrupted")
    await swarm.shows("iris", turn_state="idle", subagents=0)
    assert await swarm.events("subagent_ended", code="finished") == []


async def test_a_loop_of_spawning_ends_and_a_full_tree_forgets_its_oldest(swarm, monkeypatch):
    monkeypatch.setattr(policy, "MAX_ROUNDS", 5)
    monkeypatch.setattr(tree, "MAX_SUBAGENTS_KEPT", 3)
    await swarm.add("iris", harness="api", env=swarm.environment)
    results = []

    def root(request):
        results.extend(request.tool_results)
        if "too_many_rounds" in request.latest:
            return call("list_subagents")
        wait = request.tool_results and "has finished" not in request.latest
        return "waiting" if wait else call("spawn_subagent", task="again")

    swarm.model.script = cast(iris=root, others=lambda _: "done")
    agent = asyncio.create_task(hive_agent.run("iris", swarm_dir=swarm.dir.root))
    await swarm.controller.send("iris", "go")
    await until(lambda: len(results) == 7)
    agent.cancel()
    await asyncio.wait([agent])
    listed = json.loads(results[-1])["subagents"]
    assert [one["handle"] for one in listed] == ["iris/3", "iris/4", "iris/5"]


async def test_any_lifts_the_list_of_models_and_status_shows_the_list(swarm):
    await swarm.claude("iris")
    await swarm.run("set-subagent-models", "iris", "haiku,sonnet", "--wait")
    assert "0 (haiku,sonnet)" in (await swarm.run("status")).out
    assert "or any" in (await swarm.run("set-subagent-models", "iris", "none,haiku")).refusal(2)
    await swarm.run("set-subagent-models", "iris", "Any")
    await swarm.shows("iris", subagent_models=None)


async def test_a_subagents_alert_ends_with_it(swarm):
    await swarm.claude("iris", mcp_servers={"tickets": TICKETS}, silence_seconds=4)
    swarm.model.script = cast(iris=Steps(spawn("dig")), iris_1=Steps(ticket("hang")))
    await swarm.ask("iris", "go")
    await swarm.at_least(1, "subagent_ended")
    await swarm.shows("iris", subagents=0, alerts=())
