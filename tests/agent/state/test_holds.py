"""Pause, resume, interrupt and shutdown."""

import signal
from datetime import UTC, datetime, timedelta

from hive_agent.state.holds import hold
from swarm_offline import ApiError, echo
from swarm_wire.agent_control import AgentControl
from tests.support.programs import alive, process_in, until
from tests.support.rig import WORKER
from tests.support.scripts import Gate, Steps, ask_peer, bash, cast, read

NOW = datetime(2027, 1, 4, 23, 59, tzinfo=UTC)


async def test_a_pause_cuts_the_turn_keeps_the_mail_and_counts_no_attempt(swarm):
    await swarm.worker("iris")
    receipt = await swarm.hold("iris")
    for turns in range(1, 5):
        await until(lambda turns=turns: len(swarm.turns("iris")) == turns)
        worker = swarm.running_worker("iris")
        await swarm.controller.pause("@all", "a deploy")
        await swarm.shows("iris", turn_state="paused", reason="a deploy")
        assert not alive(worker)
        await swarm.controller.resume("@all")
    swarm.release("iris")
    assert "did not finish" in await swarm.answer("iris", receipt)


async def test_a_pause_survives_restarts_a_move_and_a_lost_bucket(swarm):
    agent = await swarm.worker("iris")
    assert (await swarm.run("pause", "iris", "--json")).json == {"agent": "iris", "paused": True}
    receipt = await swarm.controller.send("iris", "work")
    await swarm.restart_broker()
    agent = await swarm.move("iris", agent)
    await swarm.shows("iris", turn_state="paused")
    raw = await swarm.raw_controller()
    await raw.request("$JS.API.STREAM.DELETE.KV_agent-control")
    await agent.stop()
    assert "a pause is requested" not in (await swarm.run("status")).out
    await swarm.start("iris", *agent.arguments[2:])
    await swarm.shows("iris", turn_state="paused")
    assert not swarm.turns("iris")
    await swarm.run("resume", "iris")
    await swarm.answer("iris", receipt)


async def test_an_agent_that_is_new_to_a_hive_takes_no_turn_until_it_knows_its_state(swarm):
    await swarm.add("iris", command=WORKER)
    receipt = await swarm.controller.send("iris", "work")
    raw = await swarm.raw_controller()
    await raw.request("$KV.agent-control.iris", b'{"paused":"perhaps"}')
    await swarm.start("iris")
    assert "does not decode" in (await swarm.shows("iris", turn_state="idle")).settings_stale
    await until(lambda: delivered(raw))
    await swarm.controller.set_effort("iris", "low")
    await swarm.shows("iris", effort="low")
    assert not swarm.turns("iris")

    await raw.request("$JS.API.STREAM.DELETE.AGENT_PROGRESS")
    await swarm.restart_broker()

    async def complains():
        return "run `apply`" in ((await swarm.status("iris")).header.notice or "")

    await until(complains)
    await swarm.controller.resume("iris")
    await swarm.shows("iris", settings_stale=None)
    await swarm.controller.set_effort("iris", "high")
    await swarm.shows("iris", effort="high")
    assert not swarm.turns("iris")
    await swarm.members.apply()
    await swarm.answer("iris", receipt)


async def delivered(raw):
    return (
        b'"num_ack_pending":1' in (await raw.request("$JS.API.CONSUMER.INFO.MAIL_iris.inbox")).data
    )


async def test_a_paused_agent_answers_no_ask_and_a_pause_ends_one(swarm):
    await swarm.claude("iris")
    await swarm.claude("atlas")
    iris, side = Steps(ask_peer("atlas"), ask_peer("atlas")), Gate()
    swarm.model.script = cast(iris=iris, side=side)
    receipt = await swarm.controller.send("iris", "ask it")
    await side.reached()
    await swarm.controller.pause("atlas")
    await swarm.answer("iris", receipt)
    assert ["it is paused" in result for result in iris.results] == [True, True]


async def test_an_interrupt_ends_the_turn_and_its_mail_counts_as_handled(swarm):
    await swarm.add("atlas")
    await swarm.worker("iris")
    waiting = swarm.background("send", "iris", "HOLD", "--wait")
    await until(lambda: swarm.turns("iris"))
    worker = swarm.running_worker("iris")
    behind = await swarm.controller.send("iris", "next", mode="queue")
    atlas, iris = (await swarm.run("interrupt", "@all", "--json")).json_lines
    assert (atlas["needed"], iris["needed"], iris["confirmed"]) == (False, True, True)
    assert not alive(worker)
    assert await waiting.ended() == 1
    assert "interrupted" in waiting.err
    assert (await swarm.answer("iris", behind)).endswith("read: next")
    await swarm.drained("iris")
    assert len(swarm.turns("iris")) == 2
    assert await swarm.controller.dead_letters() == []


async def test_an_interrupt_between_turns_touches_no_mail(swarm):
    await swarm.worker("iris")
    await swarm.controller.pause("iris")
    receipt = await swarm.controller.send("iris", "work")
    await swarm.shows("iris", turn_state="paused")
    assert "nothing to do" in (await swarm.run("interrupt", "iris")).out
    await swarm.controller.resume("iris")
    assert (await swarm.answer("iris", receipt)).endswith("work")


async def test_an_interrupt_ends_claudes_tool_and_the_next_turn_is_told(swarm):
    await swarm.claude("iris", tools=["Bash"])
    await swarm.ask("iris", "remember the heron")
    swarm.model.script = Steps(bash("echo $$ >shell.pid; sleep 600"))
    receipt = await swarm.controller.send("iris", "a long job")
    shell = await process_in(swarm.dir.workdir("iris") / "shell.pid")
    await swarm.controller.interrupt("iris")
    assert not alive(shell)
    assert (await swarm.controller.wait_for_answer("iris", receipt)).interrupted
    await swarm.ask("iris", "something else")
    last = swarm.model.requests[-1]
    assert "interrupted an earlier turn" in last.prompt
    assert "the heron" in last.conversation


async def test_mail_that_always_draws_an_outage_can_be_set_aside_and_replayed(swarm):
    await swarm.claude("iris")
    swarm.model.script = lambda r: ApiError(500) if "POISON" in r.conversation else echo(r)
    await swarm.controller.send("iris", "POISON")
    await swarm.at_least(2, "turn_ended", code="outage")
    await swarm.shows("iris", turn_state="parked")
    assert "done" in (await swarm.run("dead-letters", "set-aside", "iris")).out
    (dead,) = await until(swarm.controller.dead_letters)
    assert (dead.text, "set it aside" in dead.reason) == ("POISON", True)
    assert (await swarm.ask("iris", "sound")).endswith("told: sound")


async def test_sigterm_lets_the_turn_finish_and_leaves_other_mail_in_the_broker(swarm):
    agent = await swarm.claude("iris")
    gate = Gate(read("x"))
    swarm.model.script = Steps(gate, "finished")
    receipt = await swarm.controller.send("iris", "work")
    await gate.reached()
    agent.signal(signal.SIGTERM)
    await until(lambda: "to finish" in agent.err)
    await swarm.controller.send("iris", "too late to steer")
    gate.open()
    assert await agent.ended() == 0
    assert await swarm.answer("iris", receipt) == "[scripted] finished"
    status = await swarm.status("iris")
    assert (status.header.turn_state, status.header.reason) == ("offline", "it was stopped")
    assert status.pending == 1
    assert "too late" not in swarm.model.requests[-1].conversation


async def test_a_turn_that_outlasts_the_grace_period_is_cut_and_its_mail_is_kept(swarm):
    agent = await swarm.worker("iris", grace_seconds=0.5)
    await swarm.hold("iris")
    assert await agent.stop() == 0
    status = await swarm.status("iris")
    assert (status.header.turn_state, status.pending) == ("offline", 1)


async def test_up_gives_its_agents_their_grace_until_a_second_signal(rig):
    up = await rig.up()
    await rig.add("iris", "atlas", "gone", command=WORKER, grace_seconds=600)
    receipts = [await rig.hold(name) for name in ("iris", "atlas", "gone")]
    removed = rig.running_worker("gone")
    await rig.run("remove-agent", "gone", "--yes")
    await until(lambda: not alive(removed))
    up.signal(signal.SIGTERM)
    await until(lambda: "iris: its turn has 600 s" in up.err)
    rig.release("iris")
    await rig.answer("iris", receipts[0])
    await rig.shows("atlas", turn_state="thinking")
    assert await up.stop() == 0


def test_a_budget_of_nothing_holds_and_a_pause_is_shown_first():
    assert hold(AgentControl(budget_usd=None), 10**6, NOW) is None
    assert hold(AgentControl(budget_usd=1), 0.99, NOW) is None
    assert hold(AgentControl(budget_usd=0), 0, NOW).until == NOW + timedelta(minutes=1)
    assert hold(AgentControl(budget_usd=0, paused=True), 0, NOW).state == "paused"
