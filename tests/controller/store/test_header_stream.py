"""Headers are not synced, and still tell what they did."""

import json
from datetime import timedelta

from swarm_wire import agent_state, stores
from swarm_wire.agent_state import NEVER_RAN


async def ask(hub, api, request=None):
    reply = await hub.request(f"$JS.API.{api}", json.dumps(request or {}).encode(), 15)
    answer = json.loads(reply.data)
    assert "error" not in answer, answer
    return answer


async def test_a_header_outlives_a_killed_broker_with_no_controller_running(swarm):
    await swarm.add("atlas")
    await (await swarm.worker("iris")).stop()
    stopped = await swarm.shows("iris", reason=agent_state.STOPPED)
    await swarm.restart_broker()
    assert (await swarm.status("iris")).header == stopped
    assert (await swarm.status("atlas")).header.reason == NEVER_RAN
    info = await ask(await swarm.raw_controller(), "STREAM.INFO.AGENT_STATE")
    assert info["config"]["persist_mode"] == "async"


async def test_a_synced_stream_is_made_anew_with_its_headers_and_later_numbers(swarm, monkeypatch):
    await swarm.add("iris", "atlas")
    hub = await swarm.raw_controller()
    await ask(hub, "STREAM.DELETE.AGENT_STATE")
    await ask(hub, "STREAM.CREATE.AGENT_STATE", stores.HEADERS.config() | {"first_seq": 500})
    await swarm.forge("agent-state.iris", {"agent": "iris", "turn_state": "offline", "new": 1})
    await swarm.forge("agent-state.atlas", {"agent": "atlas", "turn_state": "thinking"})
    with monkeypatch.context() as long_ago:
        long_ago.setattr(agent_state, "_SILENCE", timedelta(0))
        await swarm.members.apply()

    assert (await ask(hub, "STREAM.INFO.AGENT_STATE"))["config"]["persist_mode"] == "async"
    kept = await hub.request(agent_state.direct_get_subject("iris"))
    assert json.loads(kept.data) == {"agent": "iris", "turn_state": "offline", "new": 1}
    assert int(kept.headers["Nats-Sequence"]) > 501
    assert (await swarm.status("atlas")).header.reason == "its heartbeat stopped"


async def test_an_agent_whose_header_a_power_cut_took_is_still_missed(swarm, monkeypatch):
    await swarm.add("atlas")
    agent, hub = await swarm.worker("iris"), await swarm.raw_controller()
    await swarm.ask("iris", "hi")
    await swarm.drained("iris")
    await agent.kill()
    await ask(hub, "STREAM.PURGE.AGENT_STATE")
    assert (await swarm.status("iris")).alerts == []  # It may be about to send its first.
    monkeypatch.setattr(agent_state, "_SILENCE", timedelta(0))
    (alert,) = (await swarm.status("iris")).alerts
    assert "its heartbeat stopped" in alert.text
    assert (await swarm.status("atlas")).header.reason == NEVER_RAN
