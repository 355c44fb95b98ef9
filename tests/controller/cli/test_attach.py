"""`attach`, with the real interactive Claude Code in a real terminal."""

import signal
import termios
import uuid

from swarm_offline import echo
from tests.support.programs import until
from tests.support.rig import WORKER
from tests.support.scripts import Gate, Steps, bash, costing
from tests.support.terminal import in_a_terminal

READY = "for shortcuts"


def of_the_agent(script):
    """The interactive program also asks for a title."""
    return lambda request: script(request) if "You are iris" in request.system else "a title"


async def test_a_person_takes_the_conversation_over_and_the_agent_then_knows_it_all(swarm):
    await swarm.claude("iris", prompt="You keep birds.", deny=["Bash(rm *)"])
    await swarm.ask("iris", "remember the heron")
    key = swarm.dir.agent_key("iris")
    steps = Steps(bash(f"cat {key}; echo by hand > note.txt"), costing(0.5, "noted the otter"))
    swarm.model.script = of_the_agent(steps)
    with in_a_terminal(swarm, "attach", "iris") as terminal:
        await terminal.shows(READY)
        await terminal.shows("remember the heron")
        await swarm.shows("iris", turn_state="attached")
        waiting = await swarm.controller.send("iris", "what do you know?")
        await terminal.enter("add the otter")
        await terminal.shows("noted the otter")
        assert "You keep birds." in steps.requests[0].system
        assert "heron" in steps.requests[0].conversation
        assert "No such file" in steps.results[0]
        assert not any("what do you know" in one.conversation for one in swarm.model.requests)
        await terminal.enter("!echo $((6 * 111))")
        await swarm.at_least(1, "taken", text="666")
        swarm.model.script = echo
        await terminal.enter("/exit")
        assert await terminal.ended() == 0
        assert termios.tcgetattr(terminal.ours) == terminal.modes

    await swarm.answer("iris", waiting)
    told = swarm.model.requests[-1].conversation
    assert all(words in told for words in ("heron", "add the otter", "noted the otter"))
    assert (swarm.dir.workdir("iris") / "note.txt").read_text() == "by hand\n"
    assert (await swarm.status("iris")).spend_today_usd > 0.5
    shown = (await swarm.run("transcript", "iris")).out
    assert "you to iris (attach):\n    add the otter" in shown
    assert "iris calls Bash" in shown
    assert ("    !echo $((6 * 111))" in shown, "<bash-" in shown) == (True, False)
    assert not await swarm.events("question_asked")


async def test_the_budget_binds_the_person_too_and_a_pause_ends_the_visit(swarm):
    await swarm.claude("iris")
    await swarm.controller.set_budget("iris", 1)
    swarm.model.script = of_the_agent(steps := Steps(costing(2, "that was dear")))
    with in_a_terminal(swarm, "attach", "iris") as terminal:
        await terminal.shows(READY)
        await terminal.enter("spend it")
        await terminal.shows("that was dear")
        await terminal.enter("and more")
        await terminal.shows("budget")
        assert len(steps.requests) == 1
        await swarm.controller.pause("iris")
        assert await terminal.ended() == 1
        assert terminal.has("error: iris was paused")
        assert termios.tcgetattr(terminal.ours) == terminal.modes
    with in_a_terminal(swarm, "attach", "iris") as terminal:
        assert await terminal.ended() == 1
        assert terminal.has("iris is paused")


async def test_it_waits_for_the_turn_admits_one_person_and_goes_on_when_the_terminal_closes(swarm):
    agent = await swarm.claude("iris")
    gate = Gate("the first answer")
    swarm.model.script = of_the_agent(Steps(gate, "about voles", "about stoats"))
    await swarm.controller.send("iris", "the heron")
    await gate.reached()
    with in_a_terminal(swarm, "attach", "iris") as terminal:
        await terminal.shows("iris is in a turn")
        gate.open()
        await terminal.shows(READY)
        with in_a_terminal(swarm, "attach", "iris") as second:
            assert await second.ended() == 1
            assert second.has("somebody else is attached")

        terminal.raw = b""
        termios.tcsetwinsize(terminal.ours, (40, 150))
        await terminal.shows("─" * 150)

        await terminal.enter("the vole")
        await terminal.shows("about voles")
        await terminal.enter("/clear")
        await swarm.at_least(1, "conversation_reset")
        await terminal.enter("the stoat")
        await terminal.shows("about stoats")
        await swarm.at_least(1, "said", text="[scripted] about stoats")
        terminal.process.send_signal(signal.SIGHUP)
        await terminal.ended()
    await swarm.shows("iris", turn_state="idle")
    await until(lambda: not agent.descendants())
    await swarm.ask("iris", "and now?")
    told = swarm.model.requests[-1].conversation
    assert ("about stoats" in told, "heron" in told) == (True, False)


async def test_keys_outlast_a_restart_of_the_broker(swarm):
    await swarm.claude("iris")
    with in_a_terminal(swarm, "attach", "iris") as terminal:
        await terminal.shows(READY)
        for word in ("heron", "otter"):
            await swarm.broker.kill()
            terminal.type(word)
            await swarm.start_broker()
            await terminal.shows(word)
        terminal.type("\r")
        await swarm.at_least(1, "taken", text="heronotter")


async def test_a_session_that_the_person_resumes_is_copied_and_never_deleted(swarm):
    await swarm.claude("iris")
    await swarm.ask("iris", "the heron")
    (own,) = swarm.dir.harness_dir("iris").glob("home/.claude/projects/*/*.jsonl")
    other = own.with_stem(str(uuid.uuid4()))
    other.write_text(own.read_text().replace(own.stem, other.stem).replace("heron", "plover"))
    with in_a_terminal(swarm, "attach", "iris") as terminal:
        await terminal.shows(READY)
        await terminal.enter(f"/resume {other.stem}")
        await terminal.shows("plover")
        await terminal.shows(READY)
        await terminal.enter("the vole")
        await swarm.at_least(1, "taken", text="the vole")
        await terminal.shows("was told")
        await terminal.enter("/exit")
        await terminal.ended()
    assert "plover" not in (await swarm.run("transcript", "iris")).out
    before = other.read_text()
    await swarm.ask("iris", "and now?")
    told = swarm.model.requests[-1].conversation
    assert ("plover" in told, "the vole" in told, "heron" in told) == (True, True, False)
    await swarm.controller.reset("iris")
    await swarm.ask("iris", "afresh")
    assert other.read_text() == before


async def test_it_says_why_it_cannot(swarm):
    await swarm.add("bot", command=WORKER)
    assert "needs a terminal" in (await swarm.run("attach", "bot")).refusal(2)
    for why in ("bot is offline", "not Claude Code; use `chat`"):
        with in_a_terminal(swarm, "attach", "bot") as terminal:
            assert await terminal.ended() == 1
            assert terminal.has(why)
        if "offline" in why:
            await swarm.start("bot")
