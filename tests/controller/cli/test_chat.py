"""`chat`, in a real terminal."""

from tests.support.claude_rig import in_its_inbox
from tests.support.programs import until
from tests.support.scripts import Gate, Steps, bash, tool
from tests.support.terminal import in_a_terminal


async def test_it_streams_the_work_steers_it_takes_its_questions_and_leaves_it_running(swarm):
    await swarm.claude("iris", tools=["Bash(echo *)"])
    await swarm.ask("iris", "an earlier \x1b[2Jheron")
    thinking, last = Gate(["I will look.", bash("echo one; echo two")]), Gate("all done")
    swarm.model.script = steps = Steps(
        thinking, tool("ask_operator", question="Red or blue?"), bash("touch paint"), last
    )
    with in_a_terminal(swarm, "chat", "iris") as terminal:
        await terminal.shows("an earlier \\x1b[2Jheron")
        await terminal.shows("iris>")
        await terminal.enter("paint the shed")
        await thinking.reached()
        await terminal.shows("thinking")
        await terminal.enter("and mind the cat")
        await until(lambda: swarm.events("accepted", text="and mind the cat"))
        await in_its_inbox(swarm, "iris")
        thinking.open()
        await terminal.shows("I will look.")
        await terminal.shows("| one | two")
        await terminal.shows("answer>")
        assert "mind the cat" in steps.requests[1].latest
        await terminal.enter("blue")
        await terminal.shows("asks permission")
        await terminal.shows("command: touch paint")
        await terminal.shows("answer>")
        await terminal.enter("yes")
        await last.reached()
        terminal.type("\x03")
        assert await terminal.ended() == 0
    assert "blue" in steps.results[1]
    assert (swarm.dir.workdir("iris") / "paint").exists()
    await swarm.shows("iris", turn_state="thinking")
    last.open()
    await swarm.drained("iris")


async def test_a_line_that_was_begun_before_a_question_is_not_its_answer(swarm):
    await swarm.claude("iris", tools=["Bash(echo *)"])
    gate = Gate(bash("touch danger"))
    swarm.model.script = Steps(gate)
    await swarm.controller.send("iris", "go")
    with in_a_terminal(swarm, "chat", "iris") as terminal:
        await terminal.shows("iris>")
        terminal.type("yes")
        await terminal.shows("yes")
        gate.open()
        await terminal.shows("asks permission")
        terminal.type("\r")
        await swarm.at_least(1, "accepted", text="yes")
        assert await swarm.controller.questions("iris")
        await terminal.enter("/interupt")
        await terminal.shows("There is no /interupt")
        await terminal.enter("/interrupt")
        await terminal.shows("interrupted")
        await terminal.enter("/exit")
        assert await terminal.ended() == 0
    assert not (swarm.dir.workdir("iris") / "danger").exists()
    assert "needs a terminal" in (await swarm.run("chat", "iris")).refusal(2)
