"""An agent's page: what is sent, what waits, and what sets an entry apart."""

import re

from playwright.async_api import expect

from tests.controller.dashboard.page.driving import log_in, press, row, show, tell
from tests.support.programs import until


async def test_what_is_sent_shows_while_it_waits_and_can_be_dropped(swarm, page):
    await swarm.worker("iris")
    await swarm.hold("iris")
    await swarm.serve()
    await log_in(page, swarm, at="#agent=iris")
    message, mode = page.get_by_label("Message"), page.get_by_label("Mode")
    waiting = page.get_by_label("Waiting mail").locator(".letter")

    await message.fill("for later")
    await mode.select_option("note")
    await page.reload()
    await expect(message).to_have_value("for later")
    await page.get_by_role("button", name="Send").dblclick()
    await expect(waiting).to_have_text([re.compile("from operator.*note.*for later")])
    await expect(mode).to_have_value("steer")
    await expect(message).to_have_value("")

    await swarm.controller.send("iris", "a mistake")
    await swarm.controller.send("iris", "from outside", guest=True)
    await expect(waiting.last).to_have_text(re.compile("from a guest.*from outside"))
    await press(waiting.filter(has_text="a mistake"), "Drop")
    await press(page.get_by_role("dialog"), "Drop")
    await expect(waiting).to_have_count(2)

    swarm.release("iris")
    await swarm.controller.send("iris", "and the note")
    taken = page.locator("[data-event=taken]")
    await expect(taken.filter(has_text="from outside")).to_contain_text("from a guest")
    await expect(taken.filter(has_text="for later")).to_contain_text("from operator")
    await expect(waiting).to_have_count(0)
    assert not [turn for turn in swarm.turns("iris") if "a mistake" in turn["text"]]

    await press(page, "Reset")
    await press(page.get_by_role("dialog"), "Reset")
    assert await until(lambda: reset_at(swarm))


async def reset_at(swarm):
    return (await swarm.controller.limits("iris")).reset_at


async def test_a_retry_and_a_replay_are_marked(swarm, page):
    await swarm.worker("juno")
    await swarm.controller.send("juno", "POISON")
    await swarm.serve()
    await log_in(page, swarm, at="#agent=juno")
    await expect(page.get_by_label("Alerts")).to_contain_text("Dead letter")
    (swarm.dir.workdir("juno") / "antidote").touch()
    await press(page, "Replay")
    marks = page.locator("[data-event=taken] .letter .letterhead")
    expected = ["", "retry, attempt 2", "retry, attempt 3", "replayed dead letter"]
    await expect(marks).to_have_text([f"from operator{mark}" for mark in expected])


async def test_cut_off_calls_notices_and_old_subagents_are_shown_as_what_they_are(swarm, page):
    def call(turn, name, **more):
        return {
            "event": "tool_call",
            "turn": turn,
            "tool": name,
            "call": name,
            "text": "{}",
            **more,
        }

    def start(turn, **more):
        return {"event": "turn_started", "turn": turn, **more}

    await swarm.add("iris", external=True)
    await tell(swarm, "iris", {"event": "subagent_started", "subagent": "iris/1", "text": "of old"})
    for _ in range(3):
        await tell(swarm, "iris", *[{"event": "handled"}] * 200)
    await tell(
        swarm,
        "iris",
        *(start("t1"), call("t1", "Crashed")),
        *(start("t2"), call("t2", "Interrupted"), call("t2", "Finished")),
        {"event": "tool_result", "turn": "t2", "call": "Finished", "text": "fine"},
        {"event": "turn_ended", "turn": "t2", "code": "interrupted"},
        *(start("t3"), call("t3", "Running"), start("t4", subagent="iris/2")),
        {"event": "taken", "from": "operator", "to": "iris", "notice": "The schedule fires."},
        {"event": "taken", "from": "operator", "to": "iris", "mode": "attach", "text": "typed"},
        {"event": "said", "text": "and so on", "cut": 1234},
        {"event": "conversation_reset", "code": "by_operator"},
    )
    tree = [
        {"handle": "iris/1", "parent": "iris", "model": "haiku", "task": "old", "end": "finished"},
        {"handle": "iris/2", "parent": "iris/1", "model": "haiku", "task": "new"},
    ]
    await swarm.forge("agent-subagents.iris", {"subagents": tree})
    await swarm.serve()
    await show(swarm, "iris", "thinking", turn="t3", subagents=1)
    await log_in(page, swarm, at="#agent=iris")

    calls = page.locator("summary")
    await expect(calls).to_have_text(
        ["Crashedcut off", "Interruptedcut off", "Finished", "Running"]
    )
    await expect(page.locator("[data-event=taken]")).to_have_text(
        [re.compile(r"\druntime noticeThe schedule fires.$"), re.compile("while attached")]
    )
    await expect(page.locator("[data-event=said]")).to_contain_text("1,234 more characters")
    transcript = page.get_by_label("Transcript")
    await expect(transcript).to_contain_text("The operator reset the conversation")
    await show(swarm, "iris", "offline")
    await expect(calls.last).to_have_text("Runningcut off")

    await expect(page.locator(".tree .tree")).to_contain_text("iris/2")
    await expect(transcript).not_to_contain_text("of old")
    await page.get_by_role("button", name="iris/1").click()
    await expect(transcript).to_contain_text("of old")


async def test_a_draft_to_several_outlives_escape_and_a_reload(swarm, page):
    async def open_the_dialog():
        await row(page, "iris").get_by_role("checkbox").check()
        await press(page.get_by_label("Selection"), "Send")

    await swarm.add("iris", external=True)
    await swarm.serve()
    await log_in(page, swarm)
    await open_the_dialog()
    await page.get_by_label("Message").fill("a long thought")
    await page.keyboard.press("Escape")
    await open_the_dialog()
    await expect(page.get_by_label("Message")).to_have_value("a long thought")
    await page.reload()
    await open_the_dialog()
    await page.get_by_label("Message").press("Control+Enter")
    await expect(page.get_by_role("dialog")).to_have_count(0)
    assert [mail.body for mail in await swarm.controller.waiting_mail()] == ["a long thought"]
    await open_the_dialog()
    await expect(page.get_by_label("Message")).to_have_value("")
