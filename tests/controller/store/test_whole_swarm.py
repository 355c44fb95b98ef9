"""What is set for all reaches every agent, whenever it joins."""

import asyncio

from swarm_controller.store import whole_swarm


async def test_an_agent_gets_25_dollars_a_day_until_somebody_chooses(swarm):
    agent = await swarm.worker("iris")
    await swarm.shows("iris", budget_usd=25, alerts=())
    assert (await swarm.run("set-budget", "iris", "none", "--json")).json["budget_usd"] is None
    await swarm.controller.pause("iris")
    await swarm.controller.resume("iris")
    await swarm.members.apply()
    await swarm.move("iris", agent)
    await swarm.shows("iris", budget_usd=None, settings_stale=None)
    await swarm.controller.set_budget("@all", None)
    await swarm.add("later")
    assert (await swarm.status("later")).requested_budget_usd is None


async def test_what_is_set_for_all_reaches_agents_that_apply_is_adding(swarm):
    await swarm.controller.set_budget("@all", 50)
    names = [f"agent-{number}" for number in range(40)]
    with swarm.dir.config.open("a") as config:
        config.writelines(f"[agents.{name}]\nexternal = true\n" for name in names)
    hub = await swarm.raw_controller()
    keys_written = await hub.subscribe("$KV.agent-control.agent-9")
    await hub.flush()
    applying = asyncio.create_task(swarm.members.apply())
    await keys_written.next_msg(30)
    await swarm.controller.set_budget("@all", 1)
    await swarm.controller.set_limits(max_pending=7)
    await applying
    assert {one.requested_budget_usd for one in await swarm.controller.status()} == {1}
    for name in names:
        assert (await hub.jsm().stream_info(f"MAIL_{name}")).config.max_msgs == 7


async def test_a_change_for_all_between_reading_the_template_and_copying_it_is_kept(
    swarm, monkeypatch
):
    await swarm.controller.set_budget("@all", 50)
    real = whole_swarm.buckets.rewrite

    async def overtaken(link, bucket, key, *rest, **more):
        if key == "iris":
            monkeypatch.undo()
            await swarm.controller.set_budget("@all", 1)
        return await real(link, bucket, key, *rest, **more)

    monkeypatch.setattr(whole_swarm.buckets, "rewrite", overtaken)
    await swarm.add("iris")
    assert (await swarm.status("iris")).requested_budget_usd == 1


async def test_what_is_set_for_all_reaches_an_agent_that_is_out_of_the_file(swarm):
    await swarm.add("iris", "atlas")
    await swarm.controller.set_budget("iris", 50)
    whole = swarm.dir.config.read_text()
    swarm.dir.config.write_text(whole.replace("[agents.iris]", ""))
    await swarm.members.apply()
    await swarm.controller.set_budget("@all", 1)
    swarm.dir.config.write_text(whole)
    await swarm.members.apply()
    assert (await swarm.status("iris")).requested_budget_usd == 1
