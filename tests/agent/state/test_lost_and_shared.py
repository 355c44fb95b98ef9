"""Limits and spend, when the broker loses its data or two agents have one name."""

import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta

from tests.support.programs import until
from tests.support.scripts import Gate, Steps, costing


async def test_after_the_brokers_data_is_lost_limits_hold_and_commands_work(swarm):
    agent, controller = await swarm.worker("iris"), swarm.controller
    await controller.set_budget("iris", 5)
    await controller.set_model("iris", "opus")
    await controller.set_max_subagents("iris", 2)
    await controller.add_schedule("iris", "tock", name="tick", every=timedelta(seconds=1))
    await until(lambda: swarm.turns("iris"))
    await agent.stop()
    await swarm.broker.kill()
    shutil.rmtree(swarm.dir.broker / "data")
    await swarm.start_broker()
    await swarm.members.apply()
    await until(controller.status)
    await controller.pause("iris")
    await controller.resume("iris")
    fired = len(swarm.turns("iris"))

    await swarm.start("iris")
    assert await swarm.ask("iris", "hi") == "QUIET opus medium read: hi"
    assert (len(swarm.turns("iris")), await controller.schedules()) == (fired + 1, [])
    await controller.unset("iris", "model")
    header = await swarm.shows("iris", model="sonnet", max_subagents=2, budget_usd=5)
    alerts = {alert.code: alert.text for alert in header.alerts}
    assert alerts["schedules_lost"].endswith("no longer fire: tick")
    assert "has lost its max_subagents" in alerts["settings_stale"]
    assert '"text":"tock"' in (await swarm.at_least(1, "warning", code="schedule_lost"))[0].text

    await controller.unset("iris", "max_subagents")
    await controller.set_budget("iris", 25)
    await controller.dismiss("iris")
    await swarm.shows("iris", max_subagents=None, budget_usd=25, alerts=())


async def test_what_two_hives_spend_at_once_is_all_counted(swarm):
    agent = await swarm.claude("iris")
    gate = Gate(costing(3))
    swarm.model.script = Steps(costing(1), gate, costing(2))
    await swarm.ask("iris", "one")
    receipt = await swarm.controller.send("iris", "two")
    await gate.reached()
    await swarm.broker.kill()
    gate.open()
    journal = swarm.dir.harness_dir("iris") / "state" / "journal.sqlite"
    with closing(sqlite3.connect(journal)) as db:
        query = "SELECT 1 FROM state WHERE name = 'unstored-answer'"
        await until(lambda: db.execute(query).fetchone())
    await agent.kill()
    await swarm.restart_broker()
    elsewhere = await swarm.move("iris", agent)
    await swarm.answer("iris", receipt)
    await elsewhere.stop()
    await swarm.start("iris")
    await swarm.shows("iris", spend_today_usd=6)


async def test_a_new_agent_does_not_inherit_the_spend_or_mail_of_a_removed_namesake(swarm):
    agent = await swarm.claude("iris")
    swarm.model.script = Steps(costing(1, "first"), costing(0.5, "second"))
    await swarm.ask("iris", "work", key="job1")
    await swarm.drained("iris")
    await agent.stop()
    await swarm.members.remove_agent("iris")
    await swarm.add("iris")
    receipt = await swarm.controller.send("iris", "work", key="job1")
    agent = await swarm.start("iris")
    assert await swarm.answer("iris", receipt) == "[scripted] second"
    await agent.stop()
    await swarm.members.rotate_key("iris")
    await swarm.start("iris")
    await swarm.shows("iris", spend_today_usd=0.5)
    assert await swarm.spent("iris") == 0.5


async def test_status_takes_no_lost_limit_for_a_new_request_and_names_a_lost_cap(swarm):
    await swarm.worker("iris")
    await swarm.controller.set_budget("iris", 3)
    await swarm.controller.set_model("iris", "opus")
    await swarm.controller.set_limits(max_pending=2)
    await swarm.controller.pause("iris")
    await swarm.shows("iris", turn_state="paused")
    await swarm.broker.kill()
    shutil.rmtree(swarm.dir.broker / "data")
    await swarm.start_broker()
    await swarm.members.apply()
    await until(lambda: swarm.controller.set_effort("iris", "low"))
    await swarm.shows(
        "iris", effort="low", carried=("model", "max_pending", "paused", "budget_usd")
    )
    said = (await swarm.run("status")).out
    assert "its mailbox is back at the default max_pending" in said
    assert ("->" in said, "about to resume" in said, "of $3.00" in said) == (False, False, True)
