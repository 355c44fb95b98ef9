"""The turn loop through stops, crashes and failures, on the `command` harness."""

import signal
import sqlite3

import pytest

from swarm_controller import NoAnswer
from swarm_wire import SwarmError, agent_answer, agent_dead
from tests.support.programs import alive, known_inside_as, process_in, until
from tests.support.rig import WORKER


def texts(swarm, name="iris"):
    return [turn["text"] for turn in swarm.turns(name)]


async def test_mail_sent_while_the_agent_is_stopped_or_just_as_it_starts_is_handled(swarm):
    await swarm.add("iris", command=WORKER)
    sent = []
    for start in range(3):
        sent.append(await swarm.controller.send("iris", f"m{len(sent)}"))
        agent = swarm.launch("iris")
        while (await swarm.status("iris")).header.pid != agent.pid and len(sent) < 30 * (start + 1):
            sent.append(await swarm.controller.send("iris", f"m{len(sent)}"))
        await swarm.drained("iris")
        await agent.stop()
    assert " ".join(texts(swarm)).split() == [f"m{n}" for n in range(len(sent))]


async def test_an_agent_starts_before_the_broker_and_outlives_its_restart(rig):
    await rig.members.add_agent("iris", command=WORKER)
    agent = rig.launch("iris")
    await until(lambda: "still trying" in agent.err)
    await rig.open_swarm()
    assert "read: one" in await rig.ask("iris", "one")

    held = await rig.hold("iris")
    await rig.broker.kill()
    rig.release("iris")
    await rig.restart_broker()
    assert "read: HOLD" in await rig.answer("iris", held)
    assert "read: two" in await rig.ask("iris", "two")
    assert texts(rig) == ["one", "HOLD", "two"]
    await rig.shows("iris", pid=agent.pid, settings_stale=None)


async def test_kill_9_in_mid_turn_loses_no_mail_and_leaves_no_grandchild(swarm):
    agent = await swarm.worker("iris")
    receipt = await swarm.controller.send("iris", "DAEMON HOLD")
    daemon = await process_in(swarm.dir.workdir("iris") / "daemon.pid")
    family = [*agent.descendants(), daemon]
    await agent.kill()
    await until(lambda: not any(map(alive, family)))

    await swarm.controller.send("iris", "behind it")
    swarm.release("iris")
    await swarm.start("iris")
    assert "DAEMON HOLD" in await swarm.answer("iris", receipt)
    await swarm.drained("iris")
    _, again, behind = texts(swarm)
    assert again.startswith("<swarm_notice>\nAn earlier turn took the mail below")
    assert behind == "behind it"


async def test_what_a_turn_leaves_running_ends_with_it(swarm):
    await swarm.worker("iris")
    await swarm.ask("iris", "DAEMON")
    workdir = swarm.dir.workdir("iris")
    assert known_inside_as(int((workdir / "daemon.pid").read_text()), workdir) == []


async def test_a_stop_keeps_the_mail_counts_no_attempt_and_says_offline(swarm):
    await swarm.add("iris", command=WORKER, grace_seconds=0.2)
    receipt = await swarm.controller.send("iris", "HOLD")
    for turns, how in enumerate([signal.SIGTERM, signal.SIGINT] * 2, start=1):
        agent = swarm.launch("iris")
        await until(lambda turns=turns: len(swarm.turns("iris")) == turns)
        family = agent.descendants()
        assert await agent.stop(how) == 0
        assert not any(map(alive, family))
        await swarm.shows("iris", turn_state="offline")
    swarm.release("iris")
    await swarm.start("iris")
    assert "HOLD" in await swarm.answer("iris", receipt)


async def test_send_wait_returns_the_answer_of_the_turn_that_took_that_message(swarm):
    await swarm.worker("iris")
    await swarm.hold("iris")
    waiting = swarm.background("send", "iris", "second", "--wait")

    async def stored():
        return (await swarm.status("iris")).pending == 2

    await until(stored)
    swarm.release("iris")
    assert await waiting.ended() == 0
    assert waiting.out == "QUIET sonnet medium read: second\n"


async def test_a_turn_takes_all_the_mail_that_is_waiting(swarm):
    await swarm.add("iris", command=WORKER)
    receipts = [await swarm.controller.send("iris", word) for word in ("one", "two", "three")]
    await swarm.start("iris")
    answer = await swarm.controller.wait_for_answer("iris", receipts[1])
    assert answer.mail == [receipt.message_id for receipt in receipts]
    assert texts(swarm) == ["one\n\ntwo\n\nthree"]


async def test_a_repeated_id_is_a_duplicate_even_after_a_broker_restart(swarm):
    await swarm.worker("iris")
    first = (
        await swarm.run("send", "iris", "-", "--id=k", "--wait", "--json", stdin="é".encode())
    ).json
    await swarm.drained("iris")
    await swarm.restart_broker()
    second = (
        await swarm.run(
            "send", "iris", "other", "--id=k", "--wait", "--json", PYTHONIOENCODING="ascii"
        )
    ).json
    assert (first["duplicate"], second["duplicate"]) == (False, True)
    assert (second["message_id"], second["answer"]) == (first["message_id"], first["answer"])
    assert texts(swarm) == ["é"]


async def test_the_journal_keeps_handled_mail_from_being_handled_again(swarm):
    await swarm.add("iris", command=WORKER)
    await swarm.add("atlas", "echo")
    mail = b'{"id":"m1","body":"once","mode":"steer","hop":1,"origin":"owner"}'
    atlas, echo = await swarm.raw_agent("atlas"), await swarm.raw_agent("echo")
    for _ in range(2):
        for _ in range(2):
            await atlas.request("agent-mail.iris.atlas.mail", mail)
        agent = await swarm.start("iris")
        await swarm.drained("iris")
        await agent.kill()
    await echo.request("agent-mail.iris.echo.mail", mail)
    await swarm.start("iris")
    await swarm.drained("iris")
    assert texts(swarm) == [
        f'<agent_message from="{sender}">\nonce\n</agent_message>' for sender in ("atlas", "echo")
    ]


async def test_an_answer_that_was_journaled_but_never_stored_goes_out_after_a_crash(swarm):
    agent = await swarm.worker("iris")
    receipt = await swarm.hold("iris")
    await swarm.broker.kill()
    swarm.release("iris")
    journal = sqlite3.connect(swarm.dir.harness_dir("iris") / "state" / "journal.sqlite")
    await until(lambda: journal.execute("SELECT 1 FROM mail WHERE done").fetchone())
    journal.close()
    await agent.kill()
    await swarm.restart_broker()
    await swarm.start("iris")
    assert "read: HOLD" in await swarm.answer("iris", receipt)
    await swarm.drained("iris")
    assert texts(swarm) == ["HOLD"]


async def test_a_message_that_fails_every_turn_is_a_dead_letter_and_takes_no_other(swarm):
    await swarm.add("iris", command=WORKER)
    before, poison, after = [
        await swarm.controller.send("iris", text) for text in ("before", "POISON", "after")
    ]
    await swarm.start("iris")
    with pytest.raises(NoAnswer, match=r"dead letter 1 .* cannot digest that"):
        await swarm.answer("iris", poison)
    assert (await swarm.answer("iris", before)).endswith("before")
    assert (await swarm.answer("iris", after)).endswith("after")
    assert sum("POISON" in text for text in texts(swarm)) == 3
    assert {turn["env"]["HIVE_TURN_KIND"] for turn in swarm.turns("iris")} == {"mail"}  # No probe.

    (dead,) = (await swarm.run("dead-letters", "list", "--json")).json
    assert (dead["agent"], dead["from"], dead["mail"]["body"]) == ("iris", "operator", "POISON")
    assert "1 dead letter" in (await swarm.run("status")).out
    assert (await swarm.run("dead-letters", "show", dead["id"])).out.endswith("\nPOISON\n")

    (swarm.dir.workdir("iris") / "antidote").touch()
    assert (await swarm.run("dead-letters", "replay", dead["id"])).code == 0
    await swarm.drained("iris")
    assert texts(swarm)[-1] == "POISON"
    assert (await swarm.run("dead-letters")).out == "no dead letters\n"


async def test_a_message_that_crashes_the_agent_three_times_is_a_dead_letter(swarm):
    await swarm.add("iris", command=WORKER)
    await swarm.controller.send("iris", "HOLD")
    for turns in (1, 2, 3):
        agent = swarm.launch("iris")
        await until(lambda turns=turns: len(swarm.turns("iris")) == turns)
        await agent.kill()
    await swarm.start("iris")
    assert "read: next" in await swarm.ask("iris", "next")
    (dead,) = await until(swarm.controller.dead_letters)
    assert (dead.text, len(texts(swarm))) == ("HOLD", 4)
    assert "died in mid-turn" in dead.reason


async def test_a_payload_that_is_not_mail_is_a_dead_letter_and_takes_no_other(swarm):
    await swarm.worker("iris")
    await swarm.add("atlas")
    atlas = await swarm.raw_agent("atlas")
    junk = [b"\xff\x1b[2J", b"", b'{"id":"m1"}']
    for payload in junk:
        await atlas.request("agent-mail.iris.atlas.mail", payload, headers={"Status": "408"})
    assert "read: fine" in await swarm.ask("iris", "fine")
    await swarm.drained("iris")
    dead = await swarm.controller.dead_letters("iris")
    assert [(one.sender, one.payload) for one in dead] == [("atlas", one) for one in junk]
    assert texts(swarm) == ["fine"]

    assert "\x1b" not in (await swarm.run("dead-letters", "show", dead[0].id)).out
    assert "not valid mail" in (await swarm.run("dead-letters", "replay", dead[0].id)).refusal()
    assert (
        "no dead letter 99" in (await swarm.run("dead-letters", "drop", dead[0].id, 99)).refusal()
    )
    await swarm.run("dead-letters", "drop", dead[0].id, dead[1].id)
    assert await swarm.controller.dead_letters() == dead[2:]


async def test_with_no_room_for_a_dead_letter_the_mail_stays_and_other_mail_goes_on(swarm):
    await swarm.worker("iris")
    hub = await swarm.raw_controller()
    for _ in range(agent_dead.MAX_PER_AGENT):
        await hub.request(agent_dead.subject("iris"), b"{}", timeout=10)
    await hub.request("agent-mail.iris.atlas.mail", b"junk")
    assert "read: fine" in await swarm.ask("iris", "fine")

    async def complaint():
        status = await swarm.status("iris")
        return status.pending == 1 and status.header.notice

    assert "cannot store a dead letter" in await until(complaint)
    await swarm.controller.drop_dead_letter(1)
    await swarm.drained("iris")
    assert (await swarm.controller.dead_letter(agent_dead.MAX_PER_AGENT + 1)).payload == b"junk"


async def test_a_missing_program_parks_the_agent_and_keeps_the_mail(swarm):
    program = swarm.root / "not-yet"
    await swarm.add("iris", command=[str(program)])
    await swarm.start("iris")
    receipt = await swarm.controller.send("iris", "hi")
    assert "cannot run" in (await swarm.shows("iris", turn_state="parked")).reason
    swarm.root.joinpath("draft").write_text("#!/bin/sh\necho here now")
    swarm.root.joinpath("draft").chmod(0o755)
    swarm.root.joinpath("draft").rename(program)
    assert await swarm.answer("iris", receipt) == "here now"


async def test_a_command_sees_only_the_allowed_environment(swarm):
    await swarm.add("iris", env={"ADDED": "a b"}, pass_env=["PASSED"], sandbox=False)
    await swarm.start("iris", "--", *WORKER, PASSED="yes", AWS_SECRET="no", https_proxy="p")
    await swarm.ask("iris", "hi")
    seen = swarm.turns("iris")[0]["env"]
    assert not seen.keys() & {"AWS_SECRET", "SWARM_DIR"}
    expected = {"ADDED": "a b", "PASSED": "yes", "https_proxy": "p", "HIVE_AGENT": "iris"}
    assert seen.items() >= expected.items()
    assert seen["ANTHROPIC_API_KEY"] != swarm.environment["ANTHROPIC_API_KEY"]


async def test_an_endless_answer_is_cut_and_says_so(swarm):
    await swarm.worker("iris")
    receipt = await swarm.controller.send("iris", "FLOOD")
    answer = await swarm.controller.wait_for_answer("iris", receipt)
    assert (len(answer.text), answer.truncated) == (agent_answer.MAX_TEXT_CHARS, True)


async def test_a_second_instance_on_the_same_hive_is_refused_at_once(swarm):
    first = await swarm.worker("iris")
    ran = await swarm.run("run", "iris", "--harness-dir", "other", program="hive-agent")
    assert "iris is already running" in ran.refusal()
    await swarm.shows("iris", pid=first.pid, turn_state="idle")


async def test_an_instance_that_the_broker_refuses_gives_up_and_a_removed_one_ends_its_turn(swarm):
    await swarm.worker("iris")
    copy = swarm.root / "iris.key"
    copy.write_text(swarm.dir.agent_key("iris").read_text())
    twin = swarm.launch("iris", "--key-file", copy, "--harness-dir", "elsewhere")
    removed = await swarm.worker("atlas")
    await swarm.hold("atlas")
    family = removed.descendants()
    await swarm.members.remove_agent("atlas", drop_mail=True)

    assert (await twin.ended(), await removed.ended()) == (1, 1)
    assert "error: iris: this agent is already connected" in twin.err
    assert "does not know this key" in removed.err
    assert not any(map(alive, family))
    assert "read: hi" in await swarm.ask("iris", "hi")


async def test_an_external_agent_needs_only_a_url_and_its_key(swarm):
    added = (await swarm.run("add-agent", "iris", "--external", "--json")).json
    info = (await swarm.run("info", "--json")).json
    flags = ["--url", info["url"], "--key-file", added["key_file"], "--hive", "far"]
    await swarm.start("iris", *flags, "--harness", "command", "--", "cat", SWARM_DIR="")
    remote = {"SWARM_DIR": "", "SWARM_URL": info["url"], "SWARM_KEY_FILE": info["key_file"]}
    assert (await swarm.run("send", "iris", "hello", "--wait", **remote)).out == "hello\n"
    await swarm.shows("iris", hive="far")


async def test_an_agent_with_a_key_that_is_not_its_own_says_so(swarm):
    await swarm.add("iris", "atlas", command=WORKER)
    ran = await swarm.run(
        "run", "iris", "--key-file", swarm.dir.agent_key("atlas"), program="hive-agent"
    )
    assert ran.code == 1
    assert ran.err.endswith("error: iris: this is not the key of iris; give its own\n")

    await swarm.start("iris", SWARM_KEY_FILE=str(swarm.dir.controller_key))
    assert "read: hi" in await swarm.ask("iris", "hi")

    await swarm.start("atlas", "--key-file", swarm.dir.controller_key)

    async def notice():
        return (await swarm.status("atlas")).header.notice

    assert "cannot reach its mailbox" in await until(notice)


async def test_a_program_is_found_where_it_was_typed(swarm):
    (swarm.root / "bot.sh").write_text("#!/bin/sh\necho found")
    (swarm.root / "bot.sh").chmod(0o755)
    await swarm.run("add-agent", "iris", "--", "./bot.sh")
    await swarm.start("iris")
    assert await swarm.ask("iris", "hi") == "found"


async def test_send_wait_says_when_the_broker_is_away_and_outlasts_it(swarm):
    await swarm.worker("iris")
    waiting = swarm.background("send", "iris", "HOLD", "--wait")
    await until(lambda: swarm.turns("iris"))
    await swarm.broker.kill()
    await until(lambda: "the broker is away" in waiting.err)
    swarm.release("iris")
    await swarm.start_broker()
    assert await waiting.ended() == 0
    assert "read: HOLD" in waiting.out


async def test_a_silent_command_is_ended_with_its_mail_kept_and_one_that_writes_is_not(swarm):
    agent = await swarm.worker("iris", silence_seconds=2)
    assert "read: BUSY" in await swarm.ask("iris", "BUSY")
    receipt = await swarm.hold("iris")
    family = agent.descendants()

    async def warned():
        header = (await swarm.status("iris")).header
        return header.turn_state == "thinking" and "written nothing" in (header.notice or "")

    await until(warned)
    header = await swarm.shows("iris", turn_state="parked")
    assert ("tool_stuck", header.reason) in [(one.code, one.text) for one in header.alerts]
    assert "silent for 2 s" in header.reason
    assert not any(map(alive, family))
    swarm.release("iris")
    assert "HOLD" in await swarm.answer("iris", receipt)
    assert "tool_stuck" not in [one.code for one in (await swarm.status("iris")).header.alerts]


@pytest.mark.parametrize("table", [{"command": WORKER}, {"harness": "api", "api": {"exec": True}}])
async def test_an_agent_without_its_workdir_parks_and_keeps_its_mail(swarm, table):
    workdir = swarm.root / "project"
    workdir.mkdir()
    await swarm.add("iris", workdir=str(workdir), **table)
    await swarm.start("iris")
    workdir.rmdir()
    workdir.touch()
    receipt = await swarm.controller.send("iris", "work")
    header = await swarm.shows("iris", turn_state="parked")
    assert (header.alerts[0].code, swarm.model.requests) == ("workdir_missing", [])
    workdir.unlink()
    workdir.mkdir()
    await swarm.controller.resume("iris")
    assert "work" in await swarm.answer("iris", receipt)


async def test_a_key_that_the_harness_ignores_is_an_alert_from_the_start(swarm):
    await swarm.add("iris", harness="api", tools=["Bash"], deny=["Read"], prompt="p")
    await swarm.start("iris")
    alerts = {one.code: one.text for one in (await swarm.status("iris")).header.alerts}
    assert alerts["setting_ignored"] == "the api harness ignores tools, deny"


async def test_a_folder_that_is_not_there_is_an_alert_and_a_rule_that_binds_nothing_an_error(swarm):
    with pytest.raises(SwarmError, match="spelt as Claude Code's tools are"):
        await swarm.add("iris", deny=["bash(git push *)"])
    await swarm.worker("iris", read_dirs=["gone"])
    assert "there is no gone" in (await swarm.status("iris")).header.notice
