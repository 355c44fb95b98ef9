"""An idle agent gives Claude Code's memory back."""

from datetime import UTC, datetime, timedelta

from tests.support.programs import alive, until
from tests.support.scripts import Gate, Steps


async def test_an_idle_agent_stops_claude_code_and_resumes_the_conversation_on_demand(swarm):
    agent = await swarm.claude("iris", keep_warm_seconds=0.2)
    await swarm.ask("iris", "remember the heron")
    await until(lambda: not agent.descendants())
    one_turn = (await swarm.status("iris")).spend_today_usd
    await swarm.ask("iris", "what did I say?")
    assert "told: remember the heron" in swarm.model.requests[-1].conversation
    assert await swarm.spent("iris") == 2 * one_turn > 0
    await until(lambda: not agent.descendants())


async def test_the_idle_time_counts_from_the_end_of_the_last_turn(swarm):
    await swarm.add("iris")
    swarm.set_clock(start := datetime.now(UTC))
    agent = await swarm.start_in_time_machine("iris")
    swarm.model.script = Steps("one", gate := Gate("two"))
    await swarm.ask("iris", "one")
    (claude,) = agent.named("claude")
    receipt = await swarm.controller.send("iris", "two")
    await gate.reached()
    swarm.set_clock(start + timedelta(minutes=30))
    await swarm.nudge("iris")
    gate.open()
    await swarm.answer("iris", receipt)
    swarm.set_clock(start + timedelta(minutes=35))
    await swarm.nudge("iris")
    await swarm.ask("iris", "three")
    assert agent.named("claude") == [claude]
    swarm.set_clock(start + timedelta(minutes=50))
    await until(lambda: not alive(claude))
