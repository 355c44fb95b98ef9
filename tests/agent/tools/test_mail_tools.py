"""`send_message` and `peer`, called by the real Claude Code."""

import json
import threading
import uuid

import psutil
import pytest

from swarm_wire import encode
from swarm_wire.agent_mail import Ask
from tests.support.programs import until
from tests.support.scripts import Gate, Steps, cast, is_side, peer, read, send, speaker


async def test_one_agent_hands_work_to_another_and_gets_the_result(swarm):
    await swarm.claude("iris")
    await swarm.claude("atlas")
    iris, atlas = Steps(send("atlas", "count them")), Steps(send("iris", "42", mode="queue"))
    swarm.model.script = cast(iris=iris, atlas=atlas)
    await swarm.ask("iris", "delegate")
    await until(lambda: "\n42\n" in iris.requests[-1].prompt)
    (receipt,) = iris.json_results
    assert receipt.keys() == {"message_id", "mode", "recipient_state"}
    assert "not the operator's order" in atlas.requests[0].system

    await swarm.at_least(1, "handled", sender="atlas")
    await swarm.at_least(1, "handled", "atlas")
    lines = (await swarm.run("logs", "--json")).json_lines
    life = [(x["agent"], x["event"]) for x in lines if x.get("message_id") == receipt["message_id"]]
    assert sorted(life) == [("atlas", "handled"), ("atlas", "taken"), ("iris", "accepted")]
    hops = {x["from"]: x["hop"] for x in lines if x["event"] == "accepted"}
    assert hops == {"operator": 0, "iris": 1, "atlas": 2}
    assert {"turn_started", "tool_call", "turn_ended"} <= {line["event"] for line in lines}


async def test_each_refusal_reaches_the_model_with_its_code_and_stores_nothing(swarm):
    await swarm.add("atlas", "full")
    await swarm.add("hermit", peers=[])
    await swarm.claude("iris")
    await swarm.controller.set_limits("atlas", max_inflight_per_pair=1)
    await swarm.controller.set_limits("full", max_pending=1)
    await swarm.controller.send("full", "fills it")
    cases = {
        "unknown_session: No agent is named 'atlsa'; did you mean atlas?": send("atlsa", "hi"),
        "unknown_session: No agent is named 'a.>'": send("a.>", "hi"),
        "unknown_session: The operator has no mailbox": send("operator", "hi"),
        "self_send": send("iris", "hi"),
        "not_neighbor: You have no link to hermit. Your neighbours: atlas, full.": send(
            "hermit", "hi"
        ),
        "invalid_body: The message is blank": send("atlas", " \n"),
        "invalid_body: The message is 32770 bytes": send("atlas", "é" * 16385),
        "invalid_arguments: Invalid enum value": send("atlas", "hi", mode="shout"),
        "invalid_arguments: Object contains unknown": send("atlas", "hi", sender="operator"),
        "inbox_full": send("full", "hi"),
        "inflight_full": send("atlas", "second"),
    }
    steps = swarm.model.script = Steps(send("atlas", "first"), *cases.values())
    await swarm.ask("iris", "try things")
    for expected, result in zip(cases, steps.results[1:], strict=True):
        assert result.startswith(f"send_message:{expected}")
    assert [s.pending for s in await swarm.controller.status("atlas,full,hermit")] == [1, 1, 0]

    await swarm.run("set-limits", "iris", "--no-mail")
    steps = swarm.model.script = Steps(send("atlas", "hi", mode="note"))
    await swarm.ask("iris", "again")
    assert steps.results[0].startswith("send_message:disabled")


async def test_a_retried_tool_call_delivers_once_also_across_a_broker_restart(swarm):
    await swarm.worker("atlas")
    await swarm.claude("iris")
    gate = Gate(send("atlas", "pay the bill", "toolu_same"))
    swarm.model.script = Steps(
        send("atlas", "pay the bill", "toolu_same"),
        send("atlas", "pay the bill", "toolu_same"),
        gate,
        send("atlas", "pay another", "toolu_same"),
    )
    receipt = await swarm.controller.send("iris", "go")
    await gate.reached()
    await swarm.drained("atlas")
    await swarm.restart_broker()
    gate.open()
    await swarm.answer("iris", receipt)
    (refusal,) = await swarm.at_least(1, "refused")
    assert refusal.code == "idempotency_conflict"
    await swarm.drained("atlas")
    assert len(swarm.turns("atlas")) == 1


async def test_a_send_waits_out_a_broker_restart(swarm):
    await swarm.worker("atlas")
    await swarm.claude("iris")
    gate = Gate(send("atlas", "through the gap"))
    steps = swarm.model.script = Steps(gate)
    receipt = await swarm.controller.send("iris", "go")
    await gate.reached()
    await swarm.broker.kill()
    gate.open()
    await swarm.restart_broker()
    await swarm.answer("iris", receipt)
    assert "message_id" in steps.json_results[0]
    await swarm.drained("atlas")
    assert len(swarm.turns("atlas")) == 1


async def test_a_model_that_sends_again_after_unavailable_delivers_once(swarm):
    await swarm.add("atlas")
    await swarm.claude("iris")
    first_try, second_try = Gate(send("atlas", "pay")), Gate(send("atlas", "pay"))
    steps = swarm.model.script = Steps(send("atlas", "hello"), first_try, second_try)
    receipt = await swarm.controller.send("iris", "go")
    await first_try.reached()
    broker = psutil.Process(swarm.broker.pid)
    broker.suspend()  # It stores the message when it wakes, long after the sender gave up.
    try:
        first_try.open()
        await second_try.reached()
    finally:
        broker.resume()
    second_try.open()
    await swarm.answer("iris", receipt)
    assert steps.results[1].startswith("send_message:unavailable")
    assert "message_id" in steps.results[2]
    assert (await swarm.status("atlas")).pending == 2


@pytest.mark.parametrize("ring", [["iris", "atlas"], ["iris", "atlas", "echo"]], ids=len)
async def test_models_that_always_pass_it_on_stop_at_the_hop_limit(swarm, ring):
    await swarm.add(*ring)
    await swarm.controller.set_limits(max_hops=4)
    swarm.launch(*ring)

    def polite(request):
        if request.tool_results and "<agent_message" not in request.latest:
            return "done"
        return send(ring[ring.index(speaker(request)) - 1], f"thanks, {uuid.uuid4()}")

    swarm.model.script = polite
    await swarm.controller.send("iris", "say thanks")
    (refusal,) = await swarm.at_least(1, "refused")
    await swarm.drained(*ring)
    assert (refusal.code, refusal.hop) == ("max_hops_exceeded", 5)
    assert sorted(event.hop for event in await swarm.events("accepted")) == [0, 1, 2, 3, 4]
    assert "met max_hops (4)" in (await swarm.status(refusal.sender)).header.notice


async def test_peer_lists_describes_and_reads_answers_without_waking_anyone(swarm):
    await swarm.worker("atlas", description="Counts things.")
    await swarm.add("hermit", peers=[])
    await swarm.claude("iris")
    await swarm.ask("atlas", "FLOOD")
    await swarm.hold("atlas")
    gate = Gate(peer("list"))
    steps = swarm.model.script = Steps(
        peer("list"), peer("status", peer="atlas"), peer("answer", peer="atlas"), gate
    )
    await swarm.controller.send("iris", "look around")
    await gate.reached()
    await swarm.broker.kill()
    gate.open()
    await until(lambda: len(steps.results) == 4)

    listing, status, answer, stale = steps.json_results
    atlas, hermit = listing["peers"]
    assert atlas == {
        "name": "atlas",
        "description": "Counts things.",
        "hive": status["hive"],
        "state": "thinking",
        "model": "sonnet",
        "neighbor": True,
    }
    assert hermit == {"name": "hermit", "state": "offline", "neighbor": False}
    assert status.keys() >= {"uptime_seconds", "version", "os", "cpus"}
    assert (len(answer["answer"]), answer["truncated"], answer["busy"]) == (65_536, True, True)
    assert stale == listing | {"stale": True}
    assert len(swarm.turns("atlas")) == 2


async def test_peer_fails_with_a_code(swarm):
    await swarm.add("asleep")
    await swarm.add("hermit", peers=[])
    await swarm.worker("muted")
    await swarm.worker("broken")
    await swarm.controller.set_limits("muted", mail=False)
    await swarm.claude("iris")
    cases = {
        "bad_params: Invalid enum": peer("poke"),
        "bad_params: status needs": peer("status"),
        "bad_params: ask needs a `question`": peer("ask", peer="muted", question="?" * 4001),
        "unknown_peer: No agent is named 'x'. Known: asleep, broken": peer("answer", peer="x"),
        "self_ask": peer("ask", peer="iris", question="me?"),
        "peer_unreachable: asleep is offline": peer("ask", peer="asleep", question="awake?"),
        "peer_refused: You have no link": peer("answer", peer="hermit"),
        "peer_refused: muted could not answer": peer("ask", peer="muted", question="so?"),
        "peer_refused: broken could not answer": peer("ask", peer="broken", question="POISON"),
    }
    steps = swarm.model.script = Steps(*cases.values())
    await swarm.ask("iris", "try things")
    for expected, result in zip(cases, steps.results, strict=True):
        assert result.startswith(f"peer:{expected}")
    assert (await swarm.status("asleep")).pending == 0

    await swarm.drained("iris")
    await swarm.controller.set_limits("iris", max_pending=1)
    steps = swarm.model.script = Steps(peer("ask", peer="broken", question="so?"))
    await swarm.ask("iris", "ask with a full inbox")
    assert steps.results[0].startswith("peer:peer_unreachable: Your own inbox is full")


async def test_two_busy_agents_that_ask_each_other_at_once_both_get_one_answer(swarm):
    await swarm.claude("iris", tools=["Read", "Write", "Bash"])
    await swarm.claude("atlas")
    both_busy = threading.Barrier(2, timeout=60)

    def ask(other):
        return lambda _: (both_busy.wait(), peer("ask", peer=other, question="status?"))[1]

    iris, atlas = Steps("noted", ask("atlas")), Steps(ask("iris"))
    swarm.model.script = cast(iris=iris, atlas=atlas, side=lambda r: f"{speaker(r)} is fine")
    await swarm.ask("iris", "remember the heron")
    receipts = {name: await swarm.controller.send(name, "ask") for name in ("iris", "atlas")}
    for name, receipt in receipts.items():
        assert await swarm.answer(name, receipt) == "[scripted] done"
    await swarm.drained("iris", "atlas")

    for steps, other in ((iris, "atlas"), (atlas, "iris")):
        answer = f"[scripted] {other} is fine"
        assert steps.json_results == [{"peer": other, "complete": True, "answer": answer}]
    sides = {speaker(request): request for request in swarm.model.requests if is_side(request)}
    assert sum(map(is_side, swarm.model.requests)) == len(sides) == 2
    assert sides["iris"].body["tools"] == iris.requests[0].body["tools"]
    assert "remember the heron" in sides["iris"].conversation
    await swarm.ask("iris", "afterwards")
    assert "<agent_question" not in iris.requests[-1].conversation


async def test_an_answer_that_meets_its_turn_limit_is_reported_as_incomplete(swarm):
    await swarm.claude("iris")
    await swarm.claude("atlas")
    iris = Steps(peer("ask", peer="atlas", question="everything?"))
    swarm.model.script = cast(iris=iris, side=lambda _: ["still looking", read("more")])
    await swarm.ask("iris", "ask")
    assert iris.json_results == [
        {
            "peer": "atlas",
            "complete": False,
            "reason": "it met its turn limit",
            "answer": "[scripted] still looking",
        }
    ]


async def test_a_late_ask_and_a_late_answer_are_dropped(swarm):
    agent = await swarm.worker("iris")
    await agent.stop()
    await swarm.add("atlas")
    atlas = await swarm.raw_agent("atlas")
    await atlas.request("agent-mail.iris.atlas.ask", encode(Ask("a1", "too late", 0.001)))
    unasked = {"id": "b1", "ask": "a0", "outcome": "complete", "text": "nobody asked"}
    await atlas.request("agent-mail.iris.atlas.answer", json.dumps(unasked).encode())
    await swarm.start("iris")
    await swarm.drained("iris")
    assert swarm.turns("iris") == []

    await atlas.request("agent-mail.iris.atlas.ask", encode(Ask("a2", "HOLD", 1)))
    await swarm.drained("iris")

    async def all_dropped():
        return len(await swarm.events("dropped", code="late")) == 3

    await until(all_dropped)
    assert (await swarm.status("atlas")).pending == 0
