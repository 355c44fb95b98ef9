"""Following a swarm: `watch`, transcripts, the day's activity, and other people's dashboards."""

import asyncio
import json
import os
import pty
import random
import subprocess
from contextlib import aclosing
from datetime import UTC, datetime, timedelta

from swarm_controller import LogEntry
from swarm_controller.views import headers
from swarm_controller.views.activity import Activity, Traffic
from swarm_wire import agent_state
from swarm_wire.agent_events import Event
from tests.support import ROOT
from tests.support.programs import until
from tests.support.rig import BIN

OBSERVER = ROOT / "examples" / "observer" / "observer.js"
NOON = datetime(2026, 1, 2, 12, tzinfo=UTC)


def lines(program):
    return [json.loads(line) for line in program.out.split("\n")[:-1]]


def header(state, **more):
    return {"agent": "iris", "turn_state": state, **more}


async def test_watch_prints_each_header_and_outlives_the_broker(swarm):
    await swarm.add("iris", "atlas", external=True)
    as_json, table = swarm.background("watch", "--json"), swarm.background("watch", "iris")
    await until(lambda: len(lines(as_json)) == 2 and "offline" in table.out)
    states = ["thinking", "idle", "idle", "thinking"]
    await swarm.forge("agent-state.iris", *map(header, states))
    await until(lambda: [line["turn_state"] for line in lines(as_json)[2:]] == states)

    await swarm.broker.kill()
    await until(lambda: "STALE" in table.out)
    await swarm.restart_broker()
    await swarm.forge("agent-state.iris", header("parked", reason="\x1b[2Jgone"))
    await swarm.add("juno", external=True)
    await until(lambda: {"parked", "juno"} <= {v for line in lines(as_json) for v in line.values()})
    await until(lambda: "\\x1b[2Jgone" in table.out)
    assert len(lines(as_json)) == 8
    # Rows only: while the broker starts, the STALE line may name a subject of any agent.
    assert not [row for row in table.out.splitlines() if row.startswith("atlas")]
    assert (await as_json.stop(), await table.stop()) == (0, 0)


async def test_watch_redraws_a_terminal_and_gives_it_back(swarm):
    await swarm.add("iris", external=True)
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    command, environment = (
        [BIN / "swarm-controller", "watch"],
        swarm.environment | {"TERM": "xterm"},
    )
    drawn = bytearray()

    def shows(text):
        try:
            drawn.extend(os.read(ours, 2**16))
        except BlockingIOError:
            return text in drawn

    with subprocess.Popen(command, env=environment, stdout=theirs, stdin=theirs) as watch:
        try:
            await until(lambda: shows(b"offline"))
            await swarm.forge("agent-state.iris", header("thinking", hive="[red]x"))
            await until(lambda: shows(b"[red]x"))
        finally:
            watch.terminate()
        await until(lambda: shows(b"\x1b[?1049l"))
    assert watch.returncode == 0
    os.close(ours)
    os.close(theirs)


async def test_a_silent_agent_is_reported_offline_once_and_a_slow_reader_skips(swarm, monkeypatch):
    monkeypatch.setattr(headers, "_MAX_UNREAD", 2)
    await swarm.add("iris", external=True)
    async with aclosing(swarm.controller.watch()) as followed:
        assert (await anext(followed)).reason == "it has not run yet"
        await swarm.forge("agent-state.iris", *(header(str(n)) for n in range(10)))
        assert [(await anext(followed)).turn_state for _ in range(3)][-1] == "9"
        monkeypatch.setattr(agent_state, "_SILENCE", timedelta(seconds=1))
        assert (await anext(followed)).reason == "its heartbeat stopped"
        following = asyncio.ensure_future(anext(followed))
        assert not (await asyncio.wait([following], timeout=1.5))[0]
        monkeypatch.undo()
        await swarm.forge("agent-state.iris", header("idle"))
        assert (await following).turn_state == "idle"


async def test_a_transcript_pages_both_ways_however_its_events_are_spread(swarm):
    await swarm.add("iris", "atlas", external=True)
    assert (await swarm.controller.transcript("iris")).events == []
    dice, told = random.Random(1), []
    # Dense, then behind another's events, then sparse: each makes the search change its stride.
    for batches, share in ((600, 1), (600, 0), (300, 0.1)):
        for _ in range(batches):
            agent = "iris" if dice.random() < share else "atlas"
            texts = [f"{agent} {len(told) + n}" for n in range(dice.choice((1, 1, 1, 3)))]
            events = [Event(NOON, "said", text=text) for text in texts]
            await swarm.forge(f"agent-events.{agent}", {"events": events})
            told += texts if agent == "iris" else []
    latest = page = await swarm.controller.transcript("iris")
    backwards, forwards = page.events, []
    while page.before:
        assert 200 <= len(page.events) < 203
        page = await swarm.controller.transcript("iris", before=page.before)
        backwards = page.events + backwards
    after = 0
    while (page := await swarm.controller.transcript("iris", after=after)).events:
        forwards, after = forwards + page.events, page.after
    assert [event.text for event in backwards] == [event.text for event in forwards] == told
    assert (await swarm.controller.transcript("iris", after=latest.after)).events == []


def test_activity_counts_only_what_an_agent_can_speak_for_and_forgets_after_a_day():
    activity, hour = Activity(), timedelta(hours=1)

    def log(agent, at=NOON, event="accepted", **fields):
        activity.add(LogEntry(agent, Event(at, event, **fields)), NOON)

    log("iris", NOON - 3 * hour, sender="iris", to="juno")
    log("iris", sender="iris", to="atlas")
    log("operator", sender="iris", to="atlas", code="replayed")
    log("iris", sender="operator", to="atlas")
    log("iris", sender="iris", to="iris/1")
    log("iris", NOON.replace(tzinfo=None), sender="iris", to="atlas")
    assert activity.traffic(NOON, hour) == [Traffic("iris", "atlas", 2)]
    assert len(activity.traffic(NOON, 24 * hour)) == 2
    activity.add(
        LogEntry("iris", Event(NOON, "accepted", sender="iris", to="kay")), NOON + 24 * hour
    )
    assert Traffic("iris", "juno", 1) not in activity.traffic(NOON, 99 * hour)


async def test_the_nats_javascript_client_follows_headers_with_an_observers_key(swarm):
    await swarm.worker("iris")
    await swarm.add("atlas", external=True)
    key = (await swarm.members.add_observer("wall")).key_file
    observer = swarm.spawn("node", OBSERVER, swarm.dir.url(), key)
    await until(lambda: lines(observer) or not observer.running)
    assert (lines(observer)[0]["agent"], lines(observer)[0]["model"]) == ("iris", "sonnet")
    await swarm.controller.set_model("iris", "opus")
    await until(lambda: lines(observer)[-1]["model"] == "opus")
    assert lines(observer)[-1]["model_source"] == "swarm"
    assert datetime.fromisoformat(lines(observer)[-1]["at"]) <= datetime.now(UTC)
