"""Every word of a conversation is kept, and can be read."""

import json
import re
import sys
from contextlib import closing
from datetime import UTC, datetime

import pytest

from hive_agent.core.journal import Journal
from swarm_wire import agent_transcript, encode
from swarm_wire.agent_events import Event
from swarm_wire.agent_transcript import Segment
from tests.support.claude_rig import alerted
from tests.support.programs import until
from tests.support.scripts import Gate, Steps, bash, cast, run, spawn

REVIEW = "".join(f'Finding {n}: it is "fine", שלום.\n' for n in range(3000)) + "do NOT deploy"


async def events_of(swarm, name, count=1):
    """Once that many turns have ended."""

    async def enough():
        events = [event async for event in swarm.controller.conversation(name)]
        return sum(event.event == "turn_ended" for event in events) >= count and events

    return await until(enough)


@pytest.mark.parametrize("harness", ["claude", "api"])
async def test_each_message_call_result_and_answer_is_whole_and_reads_as_a_conversation(
    swarm, harness
):
    await (swarm.claude("iris") if harness == "claude" else swarm.api("iris", exec=True))
    command = f"seq 1500\n# {'c' * 3000} the end of the call"
    call = bash(command) if harness == "claude" else run(command)
    swarm.model.script = Steps([f"{'s' * 3000} said", call], REVIEW)
    await swarm.ask("iris", f"{'m' * 3000}\nthe end of the mail")
    await events_of(swarm, "iris")

    entries = (await swarm.run("transcript", "iris", "--json")).json_lines
    text = {entry["event"]: entry["text"] for entry in entries}
    assert text["taken"].endswith("the end of the mail")
    assert text["said"].endswith(f"{'s' * 3000} said")
    assert json.loads(text["tool_call"])["command"] == command
    assert "\n".join(map(str, range(1, 1501))) in text["tool_result"]
    assert text["turn_ended"].endswith(REVIEW)
    assert (await swarm.controller.transcript("iris")).events[-2].text.endswith(REVIEW)
    (answer,) = (await swarm.run("answers", "iris", "--json")).json
    assert answer.keys() == {"turn", "mail", "at", "text"}
    assert answer["text"].endswith(REVIEW)
    assert (await swarm.run("answers", "iris")).out.endswith("    do NOT deploy\n")

    told = (await swarm.run("transcript", "iris")).out
    assert told.endswith('    Finding 2999: it is "fine", שלום.\n    do NOT deploy\n')
    assert "\n    | 750\n" in told
    assert not re.search(r"\\n|toolu_|\b[0-9a-f]{12}\b|\b[0-9a-f]{24}\b", told)
    folded = (await swarm.run("transcript", "iris", "--fold")).out
    assert ("| 750" in folded, "characters are folded" in folded) == (False, True)
    assert "| 1500" in folded


async def test_a_commands_and_a_subagents_words_are_whole_too(swarm):
    await swarm.add("bot", command=[sys.executable, "-c", "print('x' * 400_000, 'the end')"])
    await swarm.start("bot")
    await swarm.ask("bot", "go")
    await events_of(swarm, "bot")
    assert (await swarm.run("transcript", "bot")).out.endswith(f"{'x' * 400_000} the end\n")

    await swarm.claude("iris")
    swarm.model.script = cast(iris=Steps(spawn("review it")), iris_1=Steps(REVIEW))
    await swarm.ask("iris", "delegate")
    await until(lambda: swarm.events("subagent_ended"))
    events = await events_of(swarm, "iris")
    (ended,) = [one for one in events if (one.event, one.subagent) == ("turn_ended", "iris/1")]
    assert ended.text.endswith(REVIEW)
    (child,) = await swarm.controller.subagents("iris")
    assert (child.handle, child.task, child.end) == ("iris/1", "review it", "finished")


async def test_a_guest_a_retry_and_a_call_that_was_cut_off_are_marked_and_nothing_comes_twice(
    swarm,
):
    agent = await swarm.api("iris", exec=True)
    swarm.model.script = Steps(run("touch begun; sleep 60"))
    receipt = await swarm.controller.send(
        "iris", "x\n2027-01-01 00:00:00  you to iris:", guest=True
    )
    await until((swarm.dir.workdir("iris") / "begun").exists)
    await agent.kill()
    await swarm.start("iris")
    await swarm.answer("iris", receipt)
    await events_of(swarm, "iris")
    lines = (await swarm.run("transcript", "iris")).out.splitlines()
    assert [re.sub(r" \(\$.*\)", "", one[21:]) for one in lines if one[:1].isdigit()] == [
        "a guest to iris:",
        "iris calls exec (to try exec)",
        "a guest to iris (again):",
        "(iris: its call of exec was cut off)",
        "iris answers:",
    ]


async def test_what_the_broker_has_is_not_sent_again_after_a_crash(swarm):
    agent = await swarm.worker("bot")
    await swarm.ask("bot", "one")
    events = await until(lambda: whole_turn(swarm))
    await agent.stop()
    with closing(Journal(swarm.dir.harness_dir("bot") / "state" / "journal.sqlite")) as journal:
        for event in events:  # As if it had died between storing them and noting that.
            journal.spool(encode(event))
    await swarm.start("bot")
    await swarm.ask("bot", "two")
    taken = [one.text for one in await events_of(swarm, "bot", 2) if one.event == "taken"]
    assert taken == ["one", "two"]


async def whole_turn(swarm):
    events = await events_of(swarm, "bot")
    return events[-1].event == "handled" and events


async def test_follow_and_since(swarm):
    await swarm.api("iris")
    following = swarm.background("transcript", "iris", "--follow")
    await swarm.ask("iris", "the heron")
    await events_of(swarm, "iris")
    between = datetime.now(UTC).isoformat()
    swarm.model.script = Steps(gate := Gate(REVIEW))
    await swarm.controller.send("iris", "the otter")
    await until(lambda: "the otter" in following.out)
    gate.open()
    await until(lambda: following.out.endswith("do NOT deploy\n"))
    assert following.out.count("    the heron") == 1
    told = (await swarm.run("transcript", "iris", "--since", between)).out
    assert ("heron" in told, "otter" in told) == (False, True)


async def test_pages_hold_only_whole_events_and_leave_out_none(swarm):
    await swarm.add("iris", "atlas", external=True)
    now = datetime.now(UTC)
    texts = [f"{n} " + "x" * (700_000 if n % 50 == 7 else 10) for n in range(320)]
    for event in (Event(now, "said", text=text) for text in texts):
        await swarm.forge("agent-transcript.iris", *agent_transcript.next_segments([event])[0])
    unfinished = agent_transcript.next_segments([Event(now, "said", text="y" * 100_000)])[0]
    await swarm.forge("agent-transcript.iris", *unfinished[:2])

    page = newest = await swarm.controller.transcript("iris")
    found = page.events
    while page.before:
        page = await swarm.controller.transcript("iris", before=page.before)
        found = page.events + found
    assert [event.text for event in found] == texts
    assert not (await swarm.controller.transcript("iris", after=newest.after)).events
    await swarm.forge("agent-transcript.iris", *unfinished[2:])
    (last,) = (await swarm.controller.transcript("iris", after=newest.after)).events
    assert last.text == "y" * 100_000


async def test_a_busy_agent_evicts_only_its_own(swarm):
    await swarm.add("iris", "atlas", external=True)
    streams = (await swarm.raw_controller()).jsm()
    config = (await streams.stream_info(agent_transcript.STREAM)).config
    assert (config.max_msgs, config.max_bytes) == (-1, -1)
    assert config.max_msgs_per_subject == agent_transcript.MAX_SEGMENTS
    await streams.update_stream(config.evolve(max_msgs_per_subject=3))
    for name, count in (("atlas", 1), ("iris", 9)):
        said = (Segment([Event(datetime.now(UTC), "said", text=str(n))]) for n in range(count))
        await swarm.forge(f"agent-transcript.{name}", *said)
    pages = [await swarm.controller.transcript(name) for name in ("atlas", "iris")]
    assert [[event.text for event in page.events] for page in pages] == [["0"], ["6", "7", "8"]]


async def test_under_a_limit_on_storage_the_longest_gives_way_and_the_rest_waits(rig):
    rig.dir.root.mkdir()
    rig.dir.config.write_text("[broker]\nmax_storage_mb = 16\n")
    await rig.open_swarm()
    await rig.worker("atlas")
    await rig.ask("atlas", "quiet words")
    await events_of(rig, "atlas")
    await rig.add("iris", command=[sys.executable, "-c", "print('x' * 900_000)"])
    await rig.start("iris")
    for number in range(6):
        await rig.ask("iris", f"turn {number}")
    await alerted(rig, "broker_refuses", "transcript")
    await rig.serve()

    async def has_the_last():
        return "turn 5" in (await rig.run("transcript", "iris")).out

    await until(has_the_last)
    assert "quiet words" in (await rig.run("transcript", "atlas")).out
