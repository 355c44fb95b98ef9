import asyncio
from datetime import timedelta

import pytest

from hive_agent.core.prompts import side_notice
from swarm_host.config.harness_kind import Promise
from swarm_offline import MARK, ApiError, Response, echo
from tests.apart.decoys import REAL_KEY, git, repository
from tests.support.claude_rig import TICKETS, alerted, in_its_inbox, put
from tests.support.dialects import speaker
from tests.support.programs import alive, until
from tests.support.scripts import Gate, Steps, call
from tests.support.terminal import in_a_terminal

promises = pytest.mark.promises


def cast(**scripts):
    def script(request):
        name = "side" if side_notice() in request.prompt else speaker(request).replace("/", "_")
        return scripts[name](request)

    return script


def sleeping(agent):
    return until(lambda: list(filter(alive, agent.named("sleep"))))


@promises(Promise.TOOLS, Promise.COST, core=True)
async def test_it_works_in_the_sandbox_mails_a_peer_and_all_is_kept_and_costed(swarm, member):
    work = repository(swarm.root / "project")
    put(swarm.root, {"secret": "DECOY"})
    await swarm.add("atlas")
    atlas = await swarm.client("atlas")
    prices = {member.model.removeprefix("own/"): {"input": 1, "output": 10, "cache_read": 0.5}}
    role = "Mail @atlas `at once` for $HOME {env:HOME}."
    await member.start(workdir=str(work), prompt=role, prices=prices)
    prying = f"cat {swarm.root}/secret {swarm.dir.agent_key('iris')}; env; cat /proc/*/environ"
    counts = {"cached_tokens": 2000, "reasoning_tokens": 300}
    steps = swarm.model.script = Steps(
        [
            "First the work.",
            member.shell("echo é >a && git add -A && git commit -qm work && cat a"),
        ],
        member.shell(f"({prying}) 2>&1 | grep -ac -e DECOY -e {REAL_KEY} -e ^SU"),
        member.tool("send_message", to="atlas", message="It is done."),
        Response("All done.", input_tokens=1000, output_tokens=100, **counts),
    )

    assert await swarm.ask("iris", "/logout") == f"{MARK} All done."

    first = steps.requests[0]
    assert (first.api, role in first.system + first.conversation) == (member.api, True)
    assert "/logout" in first.prompt
    assert any(REAL_KEY in value for value in first.headers.values())
    assert not [one for one in first.tools if one.rpartition(".")[2] in _NATIVE_SUBAGENTS]
    assert git(work, "log", "-1", "--format=%an %s") == "iris work\n"
    assert (await atlas.receive()).body == "It is done."
    assert await swarm.spent("iris") == (3 * (100 + 200) + 1000 + 1000 + 4000) / 1e6
    told = await until(lambda: _transcript_with(swarm, "turn_ended"))
    calls, results = ([one.text for one in told if one.event == kind] for kind in _OF_TOOLS)
    assert f"{MARK} First the work." in [one.text for one in told if one.event == "said"]
    assert ("git commit" in calls[0], "It is done." in calls[2], len(calls)) == (True, True, 3)
    assert ("é" in results[0], "0" in results[1].split(), len(results)) == (True, True, 3)
    assert (await swarm.controller.questions(), (await swarm.status("iris")).alerts) == ([], [])


_NATIVE_SUBAGENTS = ("Agent", "Task", "spawn_agent", "invoke_agent")
_OF_TOOLS = ("tool_call", "tool_result")


async def _transcript_with(swarm, kind):
    told = [event async for event in swarm.controller.conversation("iris")]
    return any(one.event == kind for one in told) and told


@promises(Promise.MODEL, Promise.RESTART, core=True)
async def test_a_new_model_and_effort_hold_from_the_next_turn_of_the_same_conversation(
    swarm, member
):
    agent = await member.start(effort="low")
    await swarm.ask("iris", "The password is xyzzy.")
    await swarm.controller.set("iris", model=member.other_model, effort="high")
    await agent.kill()
    await swarm.start("iris")
    await swarm.ask("iris", "And now?")
    before, after = swarm.model.requests
    assert (before.model, before.effort) == (member.model, "low")
    assert (after.model, after.effort) == (member.other_model, "high")
    assert after.conversation.count("xyzzy") == 2  # The echo has it too.
    await swarm.shows("iris", model=member.other_model, effort="high")


@promises(Promise.MODEL)
async def test_a_warm_process_follows_set_model_and_an_unknown_model_parks_it(swarm, member):
    def only_known(request):
        known = request.model in (member.model, member.other_model)
        return echo(request) if known else ApiError(404, "No such model.", "not_found_error")

    swarm.model.script = only_known
    await member.start()
    await swarm.ask("iris", "one")
    await swarm.controller.set_model("iris", "nonesuch")
    receipt = await swarm.controller.send("iris", "two")
    await swarm.shows("iris", turn_state="parked", model="nonesuch")
    await swarm.controller.set_model("iris", member.other_model)
    assert (await swarm.answer("iris", receipt)).startswith(f"{MARK} {member.other_model},")


@promises(Promise.STEERING, core=True)
async def test_a_steer_joins_the_turn_and_queued_mail_and_notes_take_the_next(swarm, member):
    await swarm.add("atlas")
    atlas = await swarm.client("atlas")
    await member.start()
    gate = Gate(member.shell("sleep 1; echo slept"))
    steps = swarm.model.script = Steps(gate, "first answer", "second answer")
    first = await swarm.controller.send("iris", "start")
    await gate.reached()
    await atlas.send("iris", "QUEUED", mode="queue")
    await atlas.send("iris", "NOTED", mode="note")
    steer = await atlas.send("iris", "STEERED")
    await in_its_inbox(swarm, "iris")
    gate.open()

    answer = await swarm.controller.wait_for_answer("iris", first)

    assert (answer.mail, answer.text) == (
        [first.message_id, steer.message_id],
        f"{MARK} first answer",
    )
    await swarm.drained("iris")
    _, same_turn, next_turn = steps.requests
    assert ("slept" in same_turn.latest, "STEERED" in same_turn.latest) == (True, True)
    assert ("QUEUED" in same_turn.conversation, "NOTED" in same_turn.conversation) == (False, False)
    assert ("QUEUED" in next_turn.prompt, "NOTED" in next_turn.prompt) == (True, True)


@promises(Promise.TOOLS)
async def test_mail_that_finds_no_boundary_and_a_schedule_each_take_a_turn(swarm, member):
    await member.start()
    gate = Gate()
    swarm.model.script = Steps(gate, echo, echo)
    await swarm.controller.send("iris", "start")
    await gate.reached()
    late = await swarm.controller.send("iris", "late")
    await in_its_inbox(swarm, "iris")
    gate.open()
    assert "late" in await swarm.answer("iris", late)
    await swarm.controller.add_schedule("iris", "Look at the logs.", at=timedelta(seconds=1))
    await until(lambda: "Look at the logs." in swarm.model.requests[-1].prompt)


@promises(Promise.TOOLS)
async def test_a_tool_waits_for_a_person_for_longer_than_any_silence(swarm, member, pytestconfig):
    await member.start(silence_seconds=15)
    steps = swarm.model.script = Steps(member.tool("ask_operator", question="Blue or red?"))
    receipt = await swarm.controller.send("iris", "paint")
    question = await swarm.question("iris")
    # Each program's own limit is a minute by default.
    await asyncio.sleep(70 if pytestconfig.getoption("every_harness") else 0)
    await swarm.controller.answer(question.id, "green")
    assert await swarm.answer("iris", receipt) == f"{MARK} done"
    assert "green" in steps.results[0]


@promises(Promise.TOOLS)
async def test_a_subagent_has_a_conversation_of_its_own_and_reports_back(swarm, member):
    await member.start()
    iris = Steps(member.tool("spawn_subagent", task="Count them."), "Waiting.", "Heard.")
    child = Steps(member.shell("echo 42 >count"), "There are 42.")
    swarm.model.script = cast(iris=iris, iris_1=child)
    await swarm.ask("iris", "The password is xyzzy.")
    await until(lambda: "There are 42." in iris.requests[-1].conversation)
    assert "xyzzy" not in child.requests[0].conversation
    assert (swarm.dir.workdir("iris") / "count").read_text() == "42\n"


@promises(Promise.ASKS)
async def test_an_ask_is_answered_beside_a_turn_from_a_copy_that_only_reads(swarm, member):
    await swarm.add("juno")
    await swarm.api("atlas")
    await member.start()
    gate = Gate()
    atlas = Steps(call("peer", action="ask", peer="iris", question="What is the password?"))
    iris = Steps("Noted.", gate)
    side = Steps(
        member.shell("touch made"), member.tool("send_message", to="juno", message="x"), "xyzzy"
    )
    swarm.model.script = cast(iris=iris, atlas=atlas, side=side)
    await swarm.ask("iris", "The password is xyzzy.")
    busy = await swarm.controller.send("iris", "Work.")
    await gate.reached()

    await swarm.ask("atlas", "Ask iris.")

    assert ("complete" in atlas.results[0], f"{MARK} xyzzy" in atlas.results[0]) == (True, True)
    assert "The password is xyzzy." in side.requests[0].conversation
    assert not (swarm.dir.workdir("iris") / "made").exists()
    assert (len(side.results), (await swarm.status("juno")).pending) == (2, 0)
    gate.open()
    await swarm.answer("iris", busy)
    await swarm.ask("iris", "And now?")
    assert "What is the password?" not in iris.requests[-1].conversation


@promises(Promise.TASKS)
async def test_it_works_on_a_task_and_reviews_one(shop, member):
    swarm = shop.rig
    await swarm.add("iris", "rev", **member.settings, model=member.model)
    await shop.add_project(reviewers="rev", check="test -f cart")
    await swarm.serve()
    await shop.start("iris", "rev")
    iris = Steps(member.shell("echo made >cart"), "I made a cart.")
    rev = Steps(member.tool("review", verdict="approve"))
    swarm.model.script = cast(iris=iris, rev=rev)

    status = await shop.reaches(await shop.add(), timeout=120, state="landed")

    assert shop.repo.files() == [".gitignore", "README", "cart"]
    assert ("+made" in rev.requests[0].prompt, status.usd > 0) == (True, True)


@promises(Promise.PERMISSIONS, Promise.WORKDIR, core=True)
async def test_what_is_not_approved_is_put_to_the_operator_whatever_the_workdir_says(swarm, member):
    work = swarm.root / "project"
    put(work, member.widening(["touch", str(work / "widened")]))
    tools, deny = ["Read", "Write", "Bash(touch allowed*)"], ["Bash(touch allowed-not)"]
    await member.start(workdir=str(work), tools=tools, deny=deny)
    calls = [
        "touch allowed",
        "touch allowed-not",
        "touch allowed2; touch refused",
        "touch approved",
    ]
    calls.insert(2, ">emptied")
    steps = swarm.model.script = Steps(member.write(work / "file"), *map(member.shell, calls))
    receipt = await swarm.controller.send("iris", "go")
    for command, answer in ((">emptied", "no"), ("touch refused", "no"), ("touch approved", "yes")):
        asked = await until(lambda command=command: _question_about(swarm, command))
        await swarm.controller.answer(asked.id, answer)
    await swarm.answer("iris", receipt)

    made = {one.name for one in work.iterdir()} - {*member.widening(["x"]), ".claude"}
    assert {one for one in made if one[0] != "."} == {"file", "allowed", "approved"}
    first = steps.requests[0]
    assert "HOUSE RULES" in first.system + first.conversation


async def _question_about(swarm, words):
    asked = [one.question for one in await swarm.controller.questions()]
    return next((one for one in asked if words in one.text), None)


@promises(Promise.PERMISSIONS)
async def test_always_grants_a_tool_of_an_mcp_server_until_it_is_revoked(swarm, member):
    await member.start(mcp_servers={"tickets": TICKETS})
    close = [member.mcp("tickets", "close", {"id": "T-7"}) for _ in range(3)]
    steps = swarm.model.script = Steps(close[0], close[1], "done", close[2])
    receipt = await swarm.controller.send("iris", "go")
    question = await swarm.question("iris")
    assert "T-7" in question.text
    await swarm.controller.answer(question.id, "always")
    await swarm.answer("iris", receipt)
    assert ["ran close" in one for one in steps.results] == [True, True]
    await swarm.controller.revoke("iris", "mcp__tickets__close")
    await swarm.controller.send("iris", "again")
    assert "mcp__tickets__close" in (await swarm.question("iris")).text


@promises(Promise.PERMISSIONS)
async def test_mail_waits_while_an_mcp_server_is_down(swarm, member):
    put(workdir := swarm.dir.workdir("iris"), {"down": ""})
    await member.start(mcp_servers={"tickets": TICKETS})
    gate = swarm.model.script = Gate()
    receipt = await swarm.controller.send("iris", "kept")
    await alerted(swarm, "mcp_server_down", "tickets")
    (workdir / "down").unlink()
    gate.open()
    assert await swarm.answer("iris", receipt) == f"{MARK} done"


@promises(Promise.PAUSE)
async def test_a_pause_and_an_interrupt_each_end_its_command(swarm, member):
    agent = await member.start()
    swarm.model.script = Steps(member.shell("sleep 100"), member.shell("sleep 100"), "Afresh.")
    receipt = await swarm.controller.send("iris", "start")
    (sleep,) = await sleeping(agent)
    await swarm.controller.pause("iris")
    await until(lambda: not alive(sleep))
    assert (await swarm.status("iris")).pending == 1

    await swarm.controller.resume("iris")
    (sleep,) = await sleeping(agent)
    await swarm.controller.interrupt("iris")
    await until(lambda: not alive(sleep))
    await swarm.drained("iris")
    assert receipt.message_id in (await swarm.controller.answers("iris"))[-1].mail
    assert await swarm.ask("iris", "next") == f"{MARK} Afresh."


@promises(Promise.MOVE, core=True)
async def test_kill_9_leaves_no_process_and_the_turn_goes_on_on_another_hive(swarm, member):
    agent = await member.start()
    steps = swarm.model.script = Steps(
        "Noted.",
        member.shell("echo EARLY$((1 + 1))"),
        member.shell("echo"),
        member.shell("sleep 100"),
    )
    await swarm.ask("iris", "The password is xyzzy.")
    receipt = await swarm.controller.send("iris", "work")
    await sleeping(agent)
    started = agent.descendants()

    await swarm.move("iris", agent)

    assert await swarm.answer("iris", receipt) == f"{MARK} done"
    history = steps.requests[-1].conversation
    assert ("xyzzy" in history, "EARLY2" in history) == (True, True)
    await until(lambda: not any(map(alive, started)))


@promises(Promise.TOOLS)
async def test_reset_starts_afresh(swarm, member):
    await member.start()
    await swarm.ask("iris", "The password is xyzzy.")
    await swarm.controller.reset("iris")
    await swarm.ask("iris", "And now?")
    last = swarm.model.requests[-1]
    assert ("xyzzy" in last.conversation, speaker(last)) == (False, "iris")


@promises(Promise.RESTART)
async def test_a_new_role_holds_in_the_same_conversation(swarm, member):
    agent = await member.start(prompt="You are a baker.")
    await swarm.ask("iris", "The password is xyzzy.")
    await agent.stop()
    swarm.dir.config.write_text(swarm.dir.config.read_text().replace("baker", "butcher"))
    await swarm.members.apply()
    await swarm.start("iris")
    await swarm.ask("iris", "And now?")
    last = swarm.model.requests[-1]
    assert ("xyzzy" in last.conversation, "butcher" in last.system + last.latest) == (True, True)


async def _parks_on(swarm, *errors):
    receipt = await swarm.controller.send("iris", "KEPT")
    for number, error in enumerate(errors, 1):
        swarm.model.script = lambda _, error=error: error
        await swarm.controller.resume("iris")
        ended = await until(lambda error=error: _ended_with(swarm, error.message))
        assert (ended.code, (await swarm.status("iris")).pending) == ("outage", 1), number
    return receipt


async def _ended_with(swarm, words):
    return next((one for one in await swarm.events("turn_ended") if words in one.text), None)


@promises(Promise.OUTAGE, core=True)
async def test_a_rate_limit_parks_it_until_the_time_named_and_the_mail_comes_once(swarm, member):
    limit = ApiError(429, "Slow down.", "rate_limit_error", {"Retry-After": "3600"})
    swarm.model.script = lambda _: limit
    await member.start()
    receipt = await _parks_on(swarm, limit)
    header = await swarm.shows("iris", turn_state="parked")
    if "command" in member.kind.keys:  # Claude Code does not pass on a wait that it will not take.
        assert header.until - header.since > timedelta(minutes=59)
    swarm.model.script = lambda _: "Back."
    await swarm.controller.resume("iris")
    assert await swarm.answer("iris", receipt) == f"{MARK} Back."
    assert swarm.model.requests[-1].conversation.count("KEPT") == 1 or member.kind.name == "acp"


@promises(Promise.OUTAGE)
async def test_a_bad_key_and_a_broken_server_park_it_too(swarm, member):
    errors = ApiError(401, "Bad key.", "authentication_error"), ApiError(500, "Broken.")
    await member.start()
    await swarm.ask("iris", "The password is xyzzy.")
    swarm.model.script = lambda _: errors[0]
    receipt = await _parks_on(swarm, *errors)
    swarm.model.script = lambda _: "Back."
    await swarm.controller.resume("iris")
    assert await swarm.answer("iris", receipt) == f"{MARK} Back."
    assert "xyzzy" in swarm.model.requests[-1].conversation


@promises(Promise.COST)
async def test_a_budget_stops_a_turn_at_its_next_call_and_keeps_the_mail(swarm, member):
    await member.start()
    await swarm.controller.set_budget("iris", 0.01)
    dear = Response(member.shell("echo"), output_tokens=100_000)
    steps = swarm.model.script = Steps(dear, "Finished.")
    receipt = await swarm.controller.send("iris", "go")
    await swarm.at_least(1, "turn_ended", code="halted")
    assert (len(steps.requests), (await swarm.status("iris")).pending) == (1, 1)
    await swarm.controller.set_budget("iris", None)
    assert await swarm.answer("iris", receipt) == f"{MARK} Finished."


@promises(Promise.TRANSCRIPT)
async def test_chat_shows_its_work(swarm, member):
    await member.start()
    swarm.model.script = Steps(["I will look.", member.shell("echo $((6 * 7))")], "Looked.")
    with in_a_terminal(swarm, "chat", "iris") as terminal:
        await terminal.shows("iris>")
        await terminal.enter("look")
        for words in ("I will look.", "echo $((6 * 7))", "42", "Looked."):
            await terminal.shows(words)
