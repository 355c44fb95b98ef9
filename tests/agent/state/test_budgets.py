"""What the real Claude Code spends, and where that ends."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.programs import until
from tests.support.scripts import Gate, Steps, ask_peer, bash, cast, costing, read, spawn, speaker


async def test_crossing_the_budget_in_mid_turn_parks_the_agent_until_it_is_raised(swarm):
    await swarm.claude("iris")
    ran = await swarm.run("set-budget", "iris", "$0.25", "--json")
    assert ran.json == {"agent": "iris", "budget_usd": 0.25}
    swarm.model.script = Steps(*[costing(0.1, read(f"step-{n}")) for n in range(5)], costing(0.1))
    receipt = await swarm.controller.send("iris", "work")
    header = await swarm.shows("iris", turn_state="parked", spend_today_usd=0.3, budget_usd=0.25)
    assert header.reason == "its daily budget of $0.25 is spent"
    assert timedelta() < header.until - datetime.now(UTC) <= timedelta(days=1)
    await swarm.at_least(1, "turn_ended", code="halted", usd=0.3)
    assert "$0.30 of $0.25" in (await swarm.run("status")).out
    assert "raise it with `set-budget`" in (await swarm.run("resume", "iris")).err
    assert (len(swarm.model.requests), (await swarm.status("iris")).pending) == (3, 1)

    for budget in (0.35, 0.45):  # More stops than a message has attempts.
        await swarm.controller.set_budget("iris", budget)
        await swarm.shows("iris", turn_state="parked", spend_today_usd=round(budget + 0.05, 2))
    await swarm.run("set-budget", "iris", "none")
    assert await swarm.answer("iris", receipt) == "[scripted] done"
    assert "step-0" in str(swarm.model.requests[-1].body)
    assert await swarm.spent("iris") == 0.6


async def test_an_answer_that_crosses_the_budget_is_kept(swarm):
    await swarm.controller.set_budget("@all", 0.05)
    await swarm.claude("iris")
    swarm.model.script = Steps(costing(0.1, "dear"))
    assert await swarm.ask("iris", "work") == "[scripted] dear"
    assert (await swarm.status("iris")).header.turn_state == "parked"


async def test_a_reply_that_is_cut_off_is_not_continued_beyond_the_budget(swarm):
    await swarm.claude("iris")
    await swarm.controller.set_budget("iris", 0.05)
    more = Gate(costing(0.1, stop_reason="max_tokens"))
    swarm.model.script = Steps(costing(0.1, stop_reason="max_tokens"), more)
    await swarm.controller.send("iris", "work")
    await swarm.shows("iris", turn_state="parked", spend_today_usd=0.1)


async def test_spend_survives_a_kill_9_in_mid_turn_and_a_move_to_another_hive(swarm):
    agent = await swarm.claude("iris", tools=["Bash"])
    await swarm.controller.set_budget("iris", 0.25)
    swarm.model.script = Steps(costing(0.3, bash("sleep 600")))
    await swarm.controller.send("iris", "work")
    await swarm.shows("iris", turn_state="thinking", spend_today_usd=0.3)

    async def stored():
        return await swarm.spent("iris") == 0.3

    await until(stored)
    await swarm.move("iris", agent)
    await swarm.shows("iris", turn_state="parked", spend_today_usd=0.3)
    assert len(swarm.model.requests) == 1


async def test_what_is_spent_while_the_broker_is_away_still_binds_and_is_stored_later(swarm):
    agent = await swarm.claude("iris")
    await swarm.controller.set_budget("iris", 0.15)
    gate = Gate(costing(0.2, read("x")))
    swarm.model.script = Steps(gate)
    await swarm.controller.send("iris", "work")
    await gate.reached()
    await swarm.broker.kill()
    gate.open()
    await until(lambda: not agent.descendants())
    await agent.kill()
    await swarm.start_broker()
    await swarm.start("iris")
    await swarm.shows("iris", turn_state="parked")
    assert (await until(swarm.controller.spend))[0].usd == pytest.approx(0.2)
    assert len(swarm.model.requests) == 1


async def test_a_parked_agent_goes_on_when_the_day_turns(swarm):
    await swarm.add("iris")
    await swarm.controller.set_budget("iris", 0.05)
    noon = (datetime.now(UTC) + timedelta(days=2)).replace(hour=12)
    swarm.set_clock(noon)
    await swarm.start_in_time_machine("iris")
    swarm.model.script = Steps(costing(0.1, read("x")), costing(0.02))
    receipt = await swarm.controller.send("iris", "work")
    midnight = (await swarm.shows("iris", turn_state="parked")).until
    swarm.set_clock(midnight)
    await swarm.nudge("iris")
    await swarm.answer("iris", receipt)
    await swarm.shows("iris", turn_state="idle", spend_today_usd=0.02)
    days = [(one.day, one.usd) for one in await swarm.controller.spend()]
    assert days == [(noon.date(), 0.1), (midnight.date(), 0.02)]


async def test_one_budget_covers_the_whole_tree_even_while_the_spender_runs_a_long_tool(swarm):
    await swarm.claude("iris", tools=["Bash", "Read"])
    await swarm.controller.set_budget("iris", 0.25)
    in_flight = Gate(costing(0.01, read("x")))
    dear = Gate(costing(0.3, bash("sleep 600")))
    swarm.model.script = cast(
        iris=Steps(costing(0.01, [spawn("a"), spawn("b")]), costing(0.01)),
        iris_1=dear,
        iris_2=in_flight,
    )
    await swarm.ask("iris", "go")
    await in_flight.reached()
    dear.open()
    await swarm.shows("iris", turn_state="parked", spend_today_usd=0.32)
    in_flight.open()
    await swarm.at_least(1, "turn_ended", code="halted", subagent="iris/2")
    assert [speaker(request) for request in swarm.model.requests].count("iris/2") == 1
    await swarm.shows("iris", spend_today_usd=0.33)


async def test_answers_to_asks_are_charged_once_and_end_at_the_budget(swarm):
    await swarm.claude("iris")
    await swarm.claude("atlas")
    await swarm.controller.set_budget("atlas", 0.3)
    iris = Steps(*(ask_peer("atlas") for _ in range(3)))
    side = Steps(costing(0.05), *(costing(0.1, read("x")) for _ in range(8)))
    swarm.model.script = cast(iris=iris, atlas=Steps(costing(0.1)), side=side)
    await swarm.ask("atlas", "a turn that the side conversations will copy")
    await swarm.ask("iris", "ask it")
    answered, cut_short, refused = iris.results
    assert '"complete":true' in answered
    for refusal in (cut_short, refused):
        assert "peer_refused: atlas could not answer: it is parked: its daily budget" in refusal
    assert len(side.requests) == 3
    await swarm.shows("atlas", spend_today_usd=0.35)


async def test_cost_is_counted_once_across_a_resume(swarm):
    agent = await swarm.claude("iris")
    await swarm.controller.set_budget("iris", 5)
    swarm.model.script = Steps(costing(0.36), costing(0.03), costing(0.01))
    await swarm.ask("iris", "one")
    await agent.stop()
    await swarm.start("iris")
    await swarm.ask("iris", "two")
    assert await swarm.spent("iris") == 0.39
    await swarm.ask("iris", "three")
    assert await swarm.spent("iris") == 0.4
    assert (await swarm.status("iris")).header.notice is None


async def test_spend_is_shown_by_agent_model_and_day(swarm):
    assert (await swarm.run("spend")).out == "nothing was spent\n"
    await swarm.claude("iris", prices={"my-own-model": {"input": 0, "output": 30}})
    swarm.model.script = Steps(costing(0.1), costing(0.1))
    await swarm.ask("iris", "one")
    await swarm.controller.set_model("iris", "my-own-model")
    await swarm.controller.set_budget("iris", 5)
    await swarm.ask("iris", "two")
    sonnet, own = (await swarm.run("spend", "--json")).json
    today = datetime.now(UTC).date().isoformat()
    assert sonnet == {"agent": "iris", "day": today, "model": sonnet["model"], "usd": 0.1}
    assert (own["model"], own["usd"]) == ("my-own-model", 0.3)
    assert "total" in (await swarm.run("spend", "iris", "--days", "1")).out


@pytest.mark.parametrize("amount", ["-1", "nan", "inf", "1,000", "1e3", "", "9999999"])
async def test_what_is_no_amount_is_refused_and_changes_nothing(swarm, amount):
    await swarm.add("iris")
    await swarm.controller.set_budget("iris", 3)
    (await swarm.run("set-budget", "iris", amount)).refusal(2)
    assert (await swarm.status("iris")).requested_budget_usd == 3


async def test_on_a_subscription_a_turn_that_is_cut_short_is_still_counted(swarm):
    await swarm.add("iris")
    login = {
        "CLAUDE_CODE_OAUTH_TOKEN": "dummy",
        "CLAUDE_CODE_OAUTH_SCOPES": "user:inference user:profile",
        "CLAUDE_CODE_SUBSCRIPTION_TYPE": "max",
        "HTTPS_PROXY": swarm.model.url,  # So that its questions about the plan stay here too.
    }
    await swarm.start("iris", ANTHROPIC_API_KEY="", NO_PROXY="127.0.0.1", **login)
    calls, gate = [costing(0.1, read(f"file{n}")) for n in range(3)], Gate()
    swarm.model.script = Steps(*calls, gate, costing(0.01))
    receipt = await swarm.controller.send("iris", "work")
    await gate.reached()
    await swarm.controller.pause("iris")
    await swarm.shows("iris", turn_state="paused")
    await swarm.controller.resume("iris")
    await swarm.answer("iris", receipt)
    cut_off = int(swarm.model.requests[3].headers["content-length"]) // 3 * 2 / 1e6
    assert await swarm.spent("iris") == 0.31 + cut_off
