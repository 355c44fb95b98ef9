"""`ask_operator` and Claude Code's permission prompts."""

from datetime import timedelta

import pytest

from swarm_offline import ToolCall
from swarm_wire import InvalidInput, SwarmError
from tests.support.programs import until
from tests.support.scripts import Steps, bash, cast, read, spawn, tool, write

ONLY_DOCS = ["Write(docs/**)"]


def ask(question="Ship it?", **more):
    return tool("ask_operator", question=question, **more)


async def test_a_question_waits_for_a_person_and_the_model_gets_the_answer(swarm):
    await swarm.claude("iris")
    assert (await swarm.run("questions")).out == "no open questions\n"
    steps = swarm.model.script = Steps(
        ask("Ship it?\n\x1b[2Jiris:0 asks", options=["Ship", "Hold"])
    )
    receipt = await swarm.controller.send("iris", "go")
    await swarm.shows("iris", turn_state="waiting", questions=1)
    await swarm.question("iris")
    (listed,) = (await swarm.run("questions", "--json")).json
    assert (listed["agent"], listed["kind"], listed["options"]) == (
        "iris",
        "question",
        ["Ship", "Hold"],
    )
    assert "\n  | \\x1b[2Jiris:0 asks\n" in (await swarm.run("questions")).out
    assert (await swarm.run("answer", listed["id"], " hold ", "--json")).json["answer"] == "Hold"
    await swarm.answer("iris", receipt)
    assert steps.json_results == [{"answered": True, "answer": "Hold"}]
    await swarm.shows("iris", turn_state="idle", questions=0)
    assert "is open" in (await swarm.run("answer", listed["id"], "Ship")).refusal()
    assert "no question's id" in (await swarm.run("answer", "7", "Ship")).refusal(2)


async def test_a_permission_prompt_is_granted_for_one_call_and_only_by_a_plain_yes(swarm):
    await swarm.claude("iris", tools=ONLY_DOCS)
    target = swarm.dir.workdir("iris") / "other.txt"
    steps = swarm.model.script = Steps(write(target), write(target), write(target))
    receipt = await swarm.controller.send("iris", "go")
    question = await swarm.question("iris")
    assert (question.kind, str(target) in question.text) == ("permission", True)
    await swarm.shows("iris", turn_state="waiting")
    with pytest.raises(InvalidInput, match="`yes` or `always` alone"):
        await swarm.controller.answer(question.id, "yes but only tomorrow")
    await swarm.controller.answer(question.id, "No, use the workdir")
    question = await swarm.question("iris")
    assert not target.exists()
    assert "no, use the workdir" in steps.results[0]
    await swarm.controller.answer(question.id, "Allow")
    question = await swarm.question("iris")
    target.unlink()
    await swarm.controller.answer(question.id, "n")
    await swarm.answer("iris", receipt)
    assert not target.exists()
    assert len((await swarm.controller.limits("iris")).answers) == 1


async def test_no_answer_by_the_deadline_means_no(swarm):
    await swarm.claude("iris", tools=ONLY_DOCS, silence_seconds=2)
    await swarm.run("set-limits", "iris", "--question-seconds", "2")
    target = swarm.dir.workdir("iris") / "other.txt"
    steps = swarm.model.script = Steps(ask(), write(target))
    await swarm.ask("iris", "go")
    assert '"answered":false,"answer":"no"' in steps.results[0]
    assert "did not answer in time" in steps.results[1]
    assert not target.exists()
    assert len(await swarm.at_least(2, "question_closed", code="expired")) == 2
    assert await swarm.controller.questions() == []


async def test_a_late_answer_is_refused_while_the_agent_is_away(swarm):
    agent = await swarm.claude("iris")
    await swarm.controller.set_limits("iris", question_seconds=3)
    swarm.model.script = Steps(ask())
    await swarm.controller.send("iris", "go")
    question = await swarm.question("iris")
    await agent.kill()

    async def none_open():
        return not await swarm.controller.questions()

    await until(none_open)
    with pytest.raises(SwarmError, match="deadline"):
        await swarm.controller.answer(question.id, "yes")


async def test_a_question_and_its_answer_follow_the_agent_to_another_hive(swarm):
    agent = await swarm.claude("iris")
    steps = swarm.model.script = Steps(ask(), ask())
    receipt = await swarm.controller.send("iris", "go")
    question = await swarm.question("iris")
    await agent.kill()
    await swarm.controller.answer(question.id, "on Monday")
    with pytest.raises(SwarmError, match="answered already"):
        await swarm.controller.answer(question.id, "never")
    await swarm.move("iris", agent)
    await swarm.answer("iris", receipt)
    assert "ask_operator 'Ship it?'" in steps.requests[1].prompt
    assert steps.json_results[-1] == {"answered": True, "answer": "on Monday"}


async def test_a_pause_keeps_a_question_and_an_interrupt_withdraws_it(swarm):
    await swarm.claude("iris")
    swarm.model.script = Steps(ask(), ask())
    await swarm.controller.send("iris", "go")
    question = await swarm.question("iris")
    await swarm.controller.pause("iris")
    await swarm.shows("iris", turn_state="paused")
    await swarm.controller.resume("iris")
    await swarm.shows("iris", turn_state="waiting")
    assert await swarm.question("iris") == question
    await swarm.controller.interrupt("iris")
    await swarm.drained("iris")
    assert await swarm.controller.questions() == []


async def test_a_question_says_when_a_subagent_or_a_guest_is_behind_it(swarm):
    await swarm.claude("iris")
    child = Steps(ask())
    swarm.model.script = cast(iris=Steps(spawn("a")), iris_1=child)
    await swarm.ask("iris", "go", guest=True)
    question = await swarm.question("iris")
    await swarm.shows("iris", turn_state="waiting")
    assert "iris/1, working for a guest, asks" in (await swarm.run("questions")).out
    await swarm.controller.answer(question.id, "go ahead")
    assert "go ahead" in (await until(lambda: child.results))[0]


async def test_nobody_is_asked_about_the_keys_or_about_a_call_too_long_to_show(swarm):
    await swarm.claude("iris", tools=["Read", "Bash(git status)"])
    steps = swarm.model.script = Steps(
        read(swarm.dir.controller_key),
        bash(f"touch made # {'x' * 8000}"),
        ask("x" * 8001),
        ask(" "),
        ToolCall("mcp__swarm__ask_operator", {"question": "?", "options": ["x"] * 11}),
    )
    await swarm.ask("iris", "go")
    assert "too long to show" in steps.results[1]
    assert ["invalid_arguments" in result for result in steps.results[2:]] == [True] * 3
    assert await swarm.events("question_asked") == []


async def test_an_agent_can_be_set_to_ask_for_no_permission(swarm):
    await swarm.claude("iris", tools=ONLY_DOCS, ask_permission=False)
    swarm.model.script = Steps(write(target := swarm.dir.workdir("iris") / "other.txt"))
    await swarm.ask("iris", "go")
    assert not target.exists()


async def test_a_yes_goes_to_no_turn_for_other_mail(swarm):
    await swarm.claude("iris", tools=ONLY_DOCS)
    target = swarm.dir.workdir("iris") / "other.txt"
    swarm.model.script = Steps(write(target))
    await swarm.controller.add_schedule("iris", "publish", name="t", at=timedelta(seconds=1))
    question = await swarm.question("iris")
    await swarm.controller.pause("iris")
    await swarm.shows("iris", turn_state="paused")
    await swarm.controller.answer(question.id, "yes")
    await swarm.controller.remove_schedule("iris", "t")
    await swarm.shows("iris", schedules=None)
    await swarm.controller.resume("iris")
    steps = swarm.model.script = Steps(write(target))
    await swarm.controller.send("iris", "something else")
    assert (await swarm.question("iris")).id != question.id
    assert "repeat the very same call" not in steps.requests[0].prompt
    assert not target.exists()


async def test_the_question_of_a_subagent_that_stayed_on_another_hive_is_withdrawn(swarm):
    agent = await swarm.claude("iris")
    swarm.model.script = cast(iris=Steps(spawn("dig")), iris_1=Steps(ask()))
    await swarm.ask("iris", "go")
    await swarm.question("iris")
    await swarm.move("iris", agent)
    await swarm.at_least(1, "question_closed", code="withdrawn")
    assert await swarm.controller.questions() == []


async def test_a_yes_is_not_acted_on_until_the_broker_knows_that_it_is_used(swarm):
    agent = await swarm.claude("iris", tools=ONLY_DOCS)
    target = swarm.dir.workdir("iris") / "other.txt"
    swarm.model.script = Steps(write(target))
    receipt = await swarm.controller.send("iris", "go")
    question = await swarm.question("iris")
    streams = (await swarm.raw_controller()).jetstream()
    config = (await streams.stream_info("AGENT_PROGRESS")).config
    await streams.update_stream(config.evolve(max_msg_size=1))
    await swarm.controller.answer(question.id, "yes")
    await swarm.at_least(1, "question_closed", code="answered")
    await swarm.run("pause", "iris")
    await swarm.shows("iris", turn_state="paused")
    assert not target.exists()

    await agent.kill()
    await streams.update_stream(config)
    await swarm.controller.resume("iris")
    swarm.model.script = Steps(write(target))
    await swarm.start("iris")
    await swarm.answer("iris", receipt)
    assert target.exists()
