"""What `apply` and `add-agent` skip in a large swarm, and when they must not."""

import signal

import pytest

from swarm_controller.pools import settling
from swarm_wire import BrokerAway
from tests.support.programs import until


def reloads(swarm):
    return swarm.broker.err.count("Reloaded server configuration")


async def test_apply_reloads_the_broker_only_for_a_change_of_accounts(swarm):
    await swarm.members.apply()
    assert reloads(swarm) == 0
    await swarm.add("iris")
    await until(lambda: reloads(swarm) == 2)
    await swarm.members.apply()
    await swarm.restart_broker()
    await swarm.members.apply()
    assert reloads(swarm) == 0


async def test_apply_finishes_the_reloads_that_another_has_begun(swarm):
    await swarm.add("atlas")
    swarm.dir.config.write_text(swarm.dir.config.read_text() + "[agents.iris]\n")
    await swarm.members.write_broker_config(port=int(swarm.dir.url().rpartition(":")[2]))
    swarm.broker.signal(signal.SIGHUP)
    await until(lambda: reloads(swarm) == 3)
    await swarm.members.apply()
    await (await swarm.client("iris")).send("atlas", "hi")
    await until(lambda: reloads(swarm) == 5)
    await swarm.members.apply()
    await swarm.add("juno")
    await until(lambda: reloads(swarm) >= 7)
    assert reloads(swarm) == 7


async def test_adding_an_agent_asks_nothing_about_the_others(swarm):
    await swarm.add("iris", "atlas", prompt="Be brief.")
    hub, asked = await swarm.raw_controller(), []

    async def hear(message):
        asked.append(message.subject)

    await hub.subscribe("$JS.API.>", cb=hear)
    for _ in range(2):  # nats-py's first ping overtakes the subscription.
        await hub.flush()
    await swarm.add("juno")
    await hub.flush()
    assert any("MAIL_juno" in subject for subject in asked)
    assert not [one for one in asked if "iris" in one or "atlas" in one or "LIST" in one]


async def test_adding_an_agent_also_applies_what_was_edited_or_lost(swarm):
    await swarm.add("iris")
    swarm.dir.config.write_text(swarm.dir.config.read_text() + 'prompt = "Be brief."\n')
    await swarm.add("juno")
    hub = await swarm.raw_controller()
    role = await hub.request("$JS.API.DIRECT.GET.KV_agent-role.$KV.agent-role.iris")
    assert b"Be brief." in role.data

    for stream in ("MAIL_iris", "KV_swarm-directory"):
        await hub.jetstream().delete_stream(stream)
    await swarm.add("vega")
    await swarm.controller.send("iris", "hi")
    assert (await swarm.status("iris")).pending == 1


async def test_adding_an_agent_undoes_an_edit_that_was_half_applied(swarm, monkeypatch):
    async def lose_the_broker(_):
        raise BrokerAway("lost the broker")

    await swarm.add("iris")
    text = swarm.dir.config.read_text()
    swarm.dir.config.write_text(text + 'prompt = "A mistake."\n')
    with monkeypatch.context() as midway:
        midway.setattr(settling, "settle_all", lose_the_broker)
        with pytest.raises(BrokerAway):
            await swarm.members.apply()
    swarm.dir.config.write_text(text)
    await swarm.add("juno")
    hub = await swarm.raw_controller()
    role = await hub.request("$JS.API.DIRECT.GET.KV_agent-role.$KV.agent-role.iris")
    assert b"A mistake." not in role.data
