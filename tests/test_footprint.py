"""What keeps a swarm small and a large one bearable. How fast it is, `./run bench` says."""

import asyncio
import itertools
import json
import os
import re
import resource
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import anyio
import psutil

import hive_agent
from hive_agent import settings
from swarm_controller import headway, jetstream, local_agents, mailboxes
from swarm_controller.connection import Access
from swarm_host.lifetime import task_group
from swarm_wire import agent_events
from swarm_wire.client.background import in_background
from tests.programs import alive, until
from tests.rig import BIN, WORKER
from tests.scripts import Gate, Steps

HEAVY = {"anthropic", "claude_agent_sdk", "fastapi", "mcp", "pydantic", "tomlkit"}


async def crowd(swarm, count):
    names = [f"a{number}" for number in range(count)]
    swarm.dir.config.write_text("".join(f"[agents.{name}]\n" for name in names))
    await swarm.members.apply()
    return names


def limited(soft, hard, program, *arguments):
    script = f'ulimit -Sn {soft} && ulimit -Hn {hard} && exec "$@"'
    return "/bin/sh", "-c", script, "sh", BIN / program, *arguments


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


async def test_neither_an_idle_agent_nor_set_model_loads_a_heavy_library(swarm):
    def imported(program):
        return set(re.findall(r"\| +(\w+)", program.err))

    python = (sys.executable, "-X", "importtime", "-m")
    await swarm.add("iris")
    agent = swarm.spawn(*python, "hive_agent", "run", "iris")
    command = swarm.spawn(*python, "swarm_controller", "set-model", "iris", "opus", "--wait")
    assert await command.ended() == 0
    for program in (agent, command):
        assert imported(program) & (HEAVY | {"nats"}) == {"nats"}
        swarm.forget(program)
    await agent.stop()


async def test_a_low_limit_on_open_files_is_raised_or_explained(swarm):
    names = await crowd(swarm, 30)
    refused = swarm.spawn(*limited(128, 128, "hive-agent", "run", *names))
    assert await refused.ended() == 1
    assert re.fullmatch(r"error: 30 agent\(s\) need 274 .* limit is 128; .*ulimit.*\n", refused.err)

    agents = swarm.spawn(*limited(128, 1024, "hive-agent", "run", *names))
    for name in names:
        await swarm.shows(name, turn_state="idle")
    process = psutil.Process(agents.pid)
    assert process.rlimit(resource.RLIMIT_NOFILE) == (664, 1024)
    assert 128 < process.num_fds() <= 274
    assert "open files" not in agents.err
    await agents.stop()

    tight = swarm.spawn(*limited(128, 300, "hive-agent", "run", *names))
    await until(lambda: re.search("limit of 300 open files may not do .* to 664 with", tight.err))


async def test_a_broker_that_will_be_short_of_files_is_explained(rig):
    rig.dir.root.mkdir()
    rig.dir.config.write_text("".join(f"[agents.a{number}]\n" for number in range(100)))
    how = ("--port", "0", "--nats-server", rig.nats_server)
    broker = rig.spawn(*limited(128, 128, "swarm-controller", "broker", *how))
    await until(lambda: broker.out)
    assert re.search(r"the broker may fail: 100 agent\(s\) need \d+ .* is 128; ", broker.err)
    applied = await rig.run("apply")
    assert applied.code == 1
    assert re.search(r"^error: .* raise its limit on open files .*\n\Z", applied.err, re.MULTILINE)


async def test_up_advises_against_a_process_for_each_of_a_crowd(swarm, monkeypatch, caplog):
    monkeypatch.setattr(local_agents, "_A_CROWD", 2)
    await crowd(swarm, 2)
    async with task_group() as tasks:
        agents = local_agents.LocalAgents(swarm.dir, tasks, swarm.environment, False, anyio.Event())
        tasks.start_soon(agents.follow)
        await until(lambda: re.search("2 local agents .* `hive-agent run A B", caplog.text))


async def test_a_long_wait_for_many_agents_says_how_far_it_has_got(swarm):
    first, *_ = await crowd(swarm, 25)
    waiting = swarm.background("set-model", "@all", "opus", "--timeout", "600", "--json")
    await until(lambda: "taking effect: 0 of 25 agents\n" in waiting.err)
    await swarm.start(first)
    await until(lambda: "taking effect: 1 of 25 agents\n" in waiting.err)
    assert [json.loads(line)["agent"] for line in waiting.out.splitlines()] == [first]


async def test_on_a_terminal_that_is_one_line_which_makes_way_for_results(swarm):
    names = await crowd(swarm, 25)
    ours, theirs = os.openpty()
    os.set_blocking(ours, False)
    screen = bytearray()

    def shows(text):
        with suppress(BlockingIOError):
            screen.extend(os.read(ours, 2**16))
        return text in screen

    command = (BIN / "swarm-controller", "set-model", "@all", "opus", "--timeout", "600")
    redirected = f'exec "$@" >{os.ttyname(theirs)} 2>&1'
    try:
        waiting = swarm.spawn("/bin/sh", "-c", redirected, "sh", *command)
        await until(lambda: shows(b"\rtaking effect: 0 of 25 agents\x1b[K"))
        swarm.launch(*names)
        await until(lambda: shows(b"") and screen.count(b"in effect\r\n") == 25)
        assert await waiting.ended() == 0
        shows(b"")
    finally:
        os.close(ours)
        os.close(theirs)
    left = [line.rpartition(b"\r")[2] for line in screen.split(b"\r\n")]
    assert not any(b"taking effect" in line for line in left)


async def test_a_command_needs_no_stderr(swarm):
    await swarm.add("iris")
    command = swarm.spawn("/bin/sh", "-c", '"$0" pause iris 2>&-', BIN / "swarm-controller")
    assert (await command.ended(), command.out) == (0, "iris: paused\n")


async def test_apply_counts_the_mailboxes_that_it_has_set_up(swarm, monkeypatch):
    seen, shape = [], mailboxes.shape

    async def watched(*arguments):
        (step,) = headway.under_way
        seen.append((step.doing, step.agents, step.done))
        return await shape(*arguments)

    monkeypatch.setattr(mailboxes, "shape", watched)
    await crowd(swarm, 25)
    assert (seen[0], headway.under_way) == (("setting up mailboxes", 25, 0), [])
    assert seen[-1][2] >= 25 - 8


async def test_steady_mail_is_logged_whole_in_few_writes(swarm):
    await swarm.add("iris", "atlas")
    await swarm.controller.set_limits(max_pending=0, max_inflight_per_pair=0)
    iris, started = await swarm.client("iris"), time.monotonic()
    for number in range(1000):
        await iris.send("atlas", f"message {number}")
    events = await swarm.at_least(1000, "accepted")
    assert [event.text for event in events] == [f"message {number}" for number in range(1000)]
    async with Access.local(swarm.dir).connect() as link:
        writes = (await jetstream.stream_info(link, agent_events.STREAM)).state.messages
    # One for each 50 ms, and one for each full batch.
    assert writes <= (time.monotonic() - started) / 0.05 + 1000 / 200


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
