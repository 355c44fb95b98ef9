"""An agent's conversation follows it, whatever becomes of its hive."""

import base64
import json
import os
import shutil
import struct
import zlib
from signal import SIGSTOP

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_agent.state.memory import Place, is_ahead
from swarm_offline import ApiError, echo
from swarm_wire import agent_memory
from swarm_wire.agent_memory import Head
from tests.support.claude_rig import alerted
from tests.support.programs import until
from tests.support.scripts import Gate, Steps, ask_peer, bash, cast, read, run

TOO_LONG = ApiError(400, "prompt is too long: 9 tokens > 8 maximum", "invalid_request_error")

each_harness = pytest.mark.parametrize("harness", ["claude", "api"])


async def start(swarm, harness):
    return await (swarm.claude("iris") if harness == "claude" else swarm.api("iris", exec=True))


async def knows(swarm, text="what do you know?"):
    swarm.model.script = echo
    await swarm.ask("iris", text)
    await swarm.drained("iris")
    return swarm.model.requests[-1].conversation


async def move(swarm, agent):
    """With another workdir too."""
    await agent.kill()
    hive = swarm.root / f"hive-{agent.pid}"
    return await swarm.start("iris", "--harness-dir", hive / "h", "--workdir", hive / "w")


def sessions(swarm):
    return list(swarm.root.glob("**/.claude/projects/*/*.jsonl"))


def noisy_png(side):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    rows = b"".join(b"\0" + os.urandom(3 * side) for _ in range(side))
    head = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    parts = (chunk(b"IHDR", head), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b""))
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def images_in(request):
    found = json.dumps(request.body).split('"data": "')[1:]
    return [base64.b64decode(one.partition('"')[0]) for one in found]


@each_harness
async def test_it_moves_there_and_back_and_goes_on_with_the_one_conversation(swarm, harness):
    agent = await start(swarm, harness)
    await knows(swarm, "the heron " + "x" * 30_000)
    await knows(swarm, "the crane " + "y" * 30_000)
    agent = await move(swarm, agent)
    assert "the heron" in await knows(swarm, "the otter")
    await agent.kill()
    await swarm.start("iris")
    told = await knows(swarm)
    assert [told.count(f"was told: the {one}") for one in ("heron", "crane", "otter")] == [1, 1, 1]


@each_harness
async def test_a_kill_in_mid_turn_with_the_disk_gone_loses_at_most_the_newest_result(
    swarm, harness
):
    agent = await start(swarm, harness)
    shell, gate = bash if harness == "claude" else run, Gate()

    def freeze(request):
        agent.signal(SIGSTOP)
        return gate(request)

    swarm.model.script = Steps(*(shell(f"echo $((110 * {n}))") for n in range(1, 6)), freeze)
    receipt = await swarm.controller.send("iris", "count")
    await gate.reached()
    swarm.model.script = echo
    await move(swarm, agent)
    await swarm.answer("iris", receipt)
    told = swarm.model.requests[-1].conversation
    assert all(str(110 * n) in told for n in range(1, 5 if harness == "claude" else 6))


@each_harness
async def test_a_backup_brings_it_back_when_the_hive_and_the_broker_are_both_gone(swarm, harness):
    agent = await start(swarm, harness)
    for number in range(4):
        await knows(swarm, f"heron {number} " + "x" * 30_000)
    await swarm.members.backup(backup := swarm.root / "swarm.backup")
    await agent.kill()
    await swarm.broker.kill()
    for folder in (swarm.dir.broker / "data", swarm.dir.harness_dir("iris")):
        shutil.rmtree(folder)
    await swarm.start_broker()
    await swarm.members.restore(backup, overwrite=True)
    agent = await swarm.start("iris")
    assert "heron 0" in await knows(swarm, "the otter")
    assert "heron 0" in (await swarm.run("transcript", "iris")).out

    await agent.stop()
    await swarm.members.restore(backup, overwrite=True)  # An older memory replaces no newer one.
    await move(swarm, agent)
    assert "the otter" in await knows(swarm)


async def test_images_and_a_compaction_move_and_what_was_compacted_is_cleaned_up(swarm):
    agent = await swarm.claude("iris")
    (picture := swarm.dir.workdir("iris") / "noise.png").write_bytes(noisy_png(700))
    swarm.model.script = Steps("one", read(picture), "seen")
    for text in ("an early heron", "look"):
        await swarm.ask("iris", text)
    (image,) = images_in(swarm.model.requests[-1])
    await swarm.drained("iris")
    agent = await move(swarm, agent)
    await knows(swarm)
    assert images_in(swarm.model.requests[-1]) == [image]

    await knows(swarm, "a later crane")
    swarm.model.script = Steps(TOO_LONG, "<summary>Birds.</summary>", "compacted")
    await swarm.ask("iris", "the last word")
    before = await knows(swarm, "the otter")
    await move(swarm, agent)
    told = await knows(swarm)
    for words in ("Birds.", "the last word", "compacted", "the otter", "crane", "early heron"):
        assert (words in told) == (words in before), words
    assert ("Birds." in told, "early heron" in told) == (True, False)
    assert len([one for one in sessions(swarm) if "early heron" in one.read_text()]) == 1
    stored = await (await swarm.raw_controller()).jsm().stream_info(agent_memory.STREAM)
    assert stored.state.bytes < 1.1 * max(sessions(swarm), key=os.path.getmtime).stat().st_size


async def test_the_latest_conversation_wins_after_a_restore_and_after_a_removal(swarm):
    agent = await swarm.api("iris")
    await knows(swarm, "the heron")
    await swarm.members.backup(backup := swarm.root / "swarm.backup")
    for number in range(6):
        await knows(swarm, f"crane {number}")
    await agent.stop()
    await (await swarm.raw_controller()).jsm().purge_stream(agent_memory.STREAM)
    await swarm.members.restore(backup, overwrite=True)
    agent = await move(swarm, agent)
    await knows(swarm, "the otter")
    await agent.stop()
    agent = await swarm.start("iris")
    assert "the otter" in await knows(swarm)

    await agent.stop()
    await swarm.members.remove_agent("iris")
    await swarm.add("iris", harness="api")
    agent = await move(swarm, agent)
    assert "otter" not in await knows(swarm, "the vole")
    await agent.stop()
    await swarm.start("iris")
    assert "the vole" in await knows(swarm)


@each_harness
@pytest.mark.parametrize("how", ["interrupted", "withdrawn"])
async def test_work_that_was_given_up_stays_given_up_on_another_hive(swarm, harness, how):
    agent = await start(swarm, harness)
    shell, gate = bash if harness == "claude" else run, Gate()
    swarm.model.script = Steps(shell("true"), shell("true"), gate)
    await swarm.controller.send("iris", "loop for ever")
    await gate.reached()
    if how == "interrupted":
        await swarm.controller.interrupt("iris")
        await swarm.drained("iris")
    await agent.kill()
    await swarm.controller.drop_all_mail("iris")
    await move(swarm, agent)
    assert "loop for ever" in await knows(swarm, "something else")
    assert how in swarm.model.requests[-1].prompt + swarm.model.requests[-1].latest
    await knows(swarm)
    assert how not in swarm.model.requests[-1].latest


@each_harness
async def test_a_turn_ends_with_the_broker_away_and_nothing_of_it_is_lost(swarm, harness):
    agent = await start(swarm, harness)
    shell = bash if harness == "claude" else run
    gate = Gate(shell("echo $((6 * 111))"))
    swarm.model.script = steps = Steps(gate, shell("echo $((7 * 111))"), "said in the dark")
    receipt = await swarm.controller.send("iris", "count")
    await gate.reached()
    await swarm.broker.kill()
    gate.open()
    await until(lambda: len(steps.requests) == 3)
    await swarm.start_broker()
    await swarm.answer("iris", receipt)
    await swarm.drained("iris")

    async def is_told():
        return "said in the dark" in (await swarm.run("transcript", "iris")).out

    await until(is_told)
    assert (await swarm.run("transcript", "iris")).out.count("| 666") == 1
    await move(swarm, agent)
    told = await knows(swarm)
    assert all(words in told for words in ("666", "777", "said in the dark"))


@each_harness
async def test_reset_starts_afresh_once_even_if_it_was_offline_and_on_every_hive(swarm, harness):
    agent = await start(swarm, harness)
    await knows(swarm, "the heron")
    spent = (await swarm.status("iris")).spend_today_usd
    assert (await swarm.run("reset", "iris")).code == 0
    assert "heron" not in await knows(swarm, "the otter")
    assert len(sessions(swarm)) == (harness == "claude")
    await swarm.at_least(1, "conversation_reset")  # A crash loses the last events.
    agent = await move(swarm, agent)
    assert "otter" in await knows(swarm, "the vole")
    await agent.stop()
    await swarm.controller.reset("iris")
    await swarm.start("iris")
    told = await knows(swarm, "the stoat")
    assert not any(animal in told for animal in ("heron", "otter", "vole"))
    assert "stoat" in await knows(swarm)
    assert (await swarm.status("iris")).spend_today_usd > spent
    assert len(await swarm.at_least(2, "conversation_reset")) == 2


async def test_a_reset_waits_for_the_running_turn(swarm):
    await swarm.api("iris", exec=True)
    swarm.model.script = steps = Steps(gate := Gate(run("true")), "done with the heron")
    receipt = await swarm.controller.send("iris", "the heron")
    await gate.reached()
    assert "goes on" in (await swarm.run("reset", "iris")).err
    gate.open()
    await swarm.answer("iris", receipt)
    assert "the heron" in steps.requests[-1].conversation
    assert "heron" not in await knows(swarm)


async def test_a_peer_that_asks_right_after_a_move_is_answered_from_the_conversation(swarm):
    agent = await swarm.api("iris")
    await swarm.claude("atlas")
    await knows(swarm, "the heron")
    await move(swarm, agent)
    swarm.model.script = cast(side=(side := Steps("because")), atlas=Steps(ask_peer("iris")))
    await swarm.ask("atlas", "ask her")
    assert "the heron" in side.requests[0].conversation


async def test_a_damaged_memory_is_an_alert_and_the_agent_goes_on(swarm):
    agent = await swarm.api("iris")
    for _ in range(3):
        await knows(swarm, "the heron " + "x" * 30_000)
    raw = await swarm.raw_controller()
    first = await raw.jsm().get_last_msg(agent_memory.STREAM, "agent-memory.iris.api.a0")
    await raw.request(first.subject, first.data.replace(b"xx", b"xy", 1))
    await move(swarm, agent)
    assert "heron" not in await knows(swarm, "the otter")
    await alerted(swarm, "memory_lost")
    assert "otter" in await knows(swarm)


async def test_a_link_in_the_place_of_its_conversation_sends_no_other_file_to_the_broker(swarm):
    agent = await swarm.claude("iris")
    await knows(swarm, "the heron")
    await agent.stop()
    (session,) = sessions(swarm)
    (decoys := swarm.root / "decoys").mkdir()
    (decoy := decoys / session.name).write_text("a decoy secret\n")
    shutil.rmtree(session.parent)
    session.parent.symlink_to(decoys)
    await swarm.start("iris")
    assert "the heron" in await knows(swarm)
    raw = (await swarm.raw_controller()).jsm()
    head = await raw.get_last_msg(agent_memory.STREAM, "agent-memory.iris.claude.head")
    assert b"decoy secret" not in base64.b64decode(json.loads(head.data)["tail"])
    assert (list(decoys.iterdir()), decoy.read_text()) == ([decoy], "a decoy secret\n")


@given(st.lists(st.tuples(st.sampled_from("ab"), st.booleans()), max_size=30))
def test_a_hive_takes_the_brokers_memory_exactly_when_another_has_written_since(turns):
    """Each turn is on one of two hives, which may die before it has noted its write."""
    head, places = Head(), {name: Place(name) for name in "ab"}
    for hive, dies in turns:
        if head.writer != hive:
            assert is_ahead(head, places[hive]) == bool(head.version)
        else:
            assert not is_ahead(head, places[hive])
        places[hive] = Place(hive, head.version)
        head = Head(head.version + 1000, head.version, hive)
        places[hive] = places[hive] if dies else Place(hive, head.version)
