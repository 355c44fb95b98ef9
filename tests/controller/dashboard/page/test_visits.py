"""Whole visits to the page, in headless Chromium, against a real swarm."""

import re
from datetime import UTC, datetime

import pytest
from playwright.async_api import expect

from swarm_controller.store import buckets
from swarm_controller.store.access import Access
from swarm_offline import ToolCall
from swarm_wire import encode
from tests.controller.dashboard.page.driving import log_in, press, row
from tests.support.programs import until
from tests.support.rig import WORKER
from tests.support.scripts import Gate, Steps, bash, cast, costing, read, send, spawn, tool

ATTACK = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>'


async def test_an_operator_steers_a_real_claude_code_from_the_page(swarm, page):
    gate = Gate()
    swarm.model.script = cast(
        iris=Steps(
            costing(0.25, ["Let me look.", read("notes.txt"), read("missing.txt")]),
            send("atlas", "please review"),
            tool("ask_operator", question="Which colour?", options=["red", "blue"]),
            bash("touch approved"),
            lambda request: f"I run on {request.model}",
            spawn("count the sheep"),
            gate,
        ),
        iris_1=Steps(spawn("count the lambs"), Gate()),
        iris_2=Steps("three lambs"),
    )
    await swarm.claude("iris", tools=["Read", "Bash(ls *)"])
    await swarm.add("atlas", external=True)
    (swarm.dir.workdir("iris") / "notes.txt").write_text("high water at noon")
    await swarm.controller.add_schedule("iris", "tidy up", name="leap-day", cron="0 0 29 2 *")
    await swarm.serve()
    await log_in(page, swarm)

    await row(page, "iris").get_by_role("link").click()
    await press(page, "Set model")
    await page.get_by_role("combobox", name="Model").fill("opus")
    await page.keyboard.press("Enter")
    model = page.locator("[data-setting=model]")
    await expect(model).to_have_text("opusswarm")
    await expect(page.get_by_label("Settings history")).to_contain_text("model opus")
    await expect(page.get_by_label("Schedules")).to_contain_text("leap-day")

    await page.get_by_label("Message").fill("get to work")
    await press(page, "Send")
    await expect(page.get_by_label("Needs you")).to_contain_text("Which colour?")
    await press(page, "blue")
    await expect(page.get_by_label("Needs you")).to_contain_text("touch approved")
    await press(page, "Allow")
    transcript = page.get_by_label("Transcript")
    await expect(transcript).to_contain_text("I run on claude-opus")
    await expect(transcript).to_contain_text("Let me look.")
    await expect(page.get_by_label("Message")).to_have_value("")
    assert (swarm.dir.workdir("iris") / "approved").exists()
    calls = transcript.locator("details")
    await expect(calls.filter(has_text="notes.txt")).to_contain_text("high water at noon")
    await expect(calls.filter(has_text="missing.txt")).to_contain_text("failed")
    await expect(calls.filter(has_text="Which colour?").locator(".result")).to_contain_text("blue")

    await swarm.controller.send("iris", "now the sheep")
    await gate.reached()
    await expect(page.locator(".tree .tree")).to_contain_text("iris/2finished")
    await swarm.controller.set_model("iris", "haiku")
    await expect(model.locator(".requested")).to_have_text("→ haiku")
    await press(page, "Interrupt")
    await press(page.get_by_role("dialog"), "Interrupt")
    await expect(model).to_have_text("haikuswarm")
    await expect(page.locator(".tree").first).to_contain_text("iris/1stopped")

    await page.get_by_role("link", name="Hive Swarm").click()
    await expect(page.locator(".graph .arrow", has_text="iris → atlas: 1 message")).to_have_count(1)
    await expect(page.locator(".chart + .legend")).to_contain_text("iris$0.5")
    await press(page, "7 d")
    await expect(page.locator(".chart + .legend")).to_contain_text("claude-opus")


async def test_what_an_agent_writes_stays_text(swarm, page):
    swarm.model.script = Steps(
        [ATTACK, ToolCall(ATTACK, {ATTACK: ATTACK})],
        tool("ask_operator", question=f"{ATTACK} \u202erm", options=[ATTACK]),
    )
    await swarm.claude("iris", description=ATTACK)
    await swarm.add("atlas", external=True)
    await swarm.controller.add_schedule("iris", ATTACK, cron="0 0 29 2 *")
    await swarm.controller.send("iris", ATTACK)
    await swarm.controller.send("atlas", ATTACK)
    atlas = await swarm.client("atlas")
    await atlas.reject(await atlas.receive(), ATTACK)
    fields = ("turn_state", "model", "effort", "hive", "reason", "notice", "version", "harness")
    await swarm.forge("agent-state.atlas", {"agent": "x"} | dict.fromkeys(fields, ATTACK))
    words = dict.fromkeys(("from", "to", "code", "tool", "text", "subagent", "mode"), ATTACK)
    kinds = ("taken", "tool_call", "turn_ended", "subagent_started", "constructor", ATTACK)
    now = datetime.now(UTC)
    events = [{"at": now, "event": kind, **more} for kind in kinds for more in (words, {})]
    await swarm.forge("agent-events.atlas", {"events": events})
    await swarm.serve()
    await log_in(page, swarm)

    needs_you = page.get_by_label("Needs you")
    await expect(needs_you).to_contain_text(f"{ATTACK} \\u202erm")
    await expect(needs_you.locator("article", has_text="Dead letter")).to_contain_text(ATTACK)
    await expect(row(page, "atlas")).to_contain_text(ATTACK)
    for place in ("#", "#agent=iris", "#agent=atlas"):
        await page.goto(f"{swarm.site.url}/{place}")
        shown = page.locator("main" if place == "#" else "[data-event=tool_call]").first
        await expect(shown).to_contain_text(ATTACK)
        assert await page.locator("main :is(img, script)").count() == 0
    assert await page.evaluate("window.hacked") is None
    # Should a view ever slip, the browser itself refuses.
    with pytest.raises(Exception, match="TrustedHTML"):
        await page.evaluate("text => { document.body.innerHTML = text }", ATTACK)


async def test_the_page_says_when_it_is_stale_and_recovers_from_each_restart(rig, page):
    up = await rig.up()
    await rig.add("iris", command=WORKER)
    await log_in(page, rig)
    await row(page, "iris").get_by_role("link").click()
    await page.get_by_label("Message").fill("half a thought")
    await page.go_back()
    await row(page, "iris").get_by_role("link").click()
    banner, transcript = page.get_by_role("alert"), page.get_by_label("Transcript")

    (broker,) = up.named("nats-server")
    broker.suspend()  # Or `up` might have it back before the page has noticed.
    await expect(banner).to_contain_text("Stale: the broker")
    broker.kill()
    await expect(banner).to_have_count(0)
    await until(lambda: rig.controller.send("iris", "after the broker", key="once"))
    await expect(transcript).to_contain_text("read: after the broker")

    await up.stop()
    await expect(banner).to_contain_text("Stale: the controller does not answer")
    await rig.up()
    await expect(page.locator("#liveness")).to_have_text("Live")
    await page.get_by_label("Message").press("Control+Enter")
    await expect(transcript).to_contain_text("read: half a thought")
    await expect(transcript.get_by_text("read: after the broker")).to_have_count(1)


async def test_a_selection_is_changed_by_keyboard_alone_and_a_dead_letter_is_replayed(swarm, page):
    await swarm.add("iris", "juno", command=WORKER, tags=["builders"])
    await swarm.add("atlas", external=True)
    await swarm.start("iris", "juno")
    await swarm.controller.send("iris", "POISON")
    await swarm.serve()
    await log_in(page, swarm)
    await expect(page.locator("tbody tr").first).to_contain_text("atlas")
    await expect(page.get_by_label("Needs you")).to_contain_text("atlas is offline")
    await expect(page.get_by_label("Needs you")).to_contain_text("cannot digest that")

    async def keys(*pressed):
        for key in pressed:
            await page.keyboard.press(key)

    await keys("/", "Tab", "ArrowDown")
    await expect(page.locator("tbody tr")).to_have_count(2)
    await keys("Tab", "Tab", "Space")
    await expect(page.get_by_label("Selection")).to_contain_text("2 selected")
    await keys(*["Shift+Tab"] * 7, "Enter")
    await expect(page.get_by_role("dialog")).to_contain_text("Effort of iris, juno")
    await keys("h", "Tab", "Tab", "Tab", "Enter")
    await expect(row(page, "juno").locator("[data-setting=effort]")).to_have_text("highswarm")
    await keys("Tab", "Tab", "Enter")
    await expect(row(page, "iris")).to_contain_text("paused")
    await expect(row(page, "juno")).to_contain_text("paused")
    assert not (await swarm.status("atlas")).requested_pause
    await expect(page.get_by_role("button", name="Pause")).to_be_disabled()
    await keys("Enter")  # As a double click would. Pause must not have turned into Resume.
    await keys("Tab", "Enter")
    await expect(row(page, "juno")).to_contain_text("idle")
    assert (await swarm.controller.limits("juno")).resumes == 1

    await swarm.controller.set_model("iris", "opus")
    await press(page, "Set model")
    await keys("Enter")  # They differ, so the field is empty. That is no wish to unset it.
    await press(page, "Cancel")
    assert (await swarm.status("iris")).requested.model == "opus"

    await press(page, "Set budget")
    await page.get_by_label("US dollars a day").fill("1,000")
    await keys("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("give dollars")
    await keys("Escape")

    (swarm.dir.workdir("iris") / "antidote").touch()
    await press(page, "Replay")
    await swarm.at_least(1, "turn_ended", "iris", code="answered")
    await expect(page.get_by_label("Needs you")).not_to_contain_text("Dead letter")


async def test_a_wall_display_shows_a_thousand_agents_on_a_phone_and_offers_no_action(swarm, page):
    # Listed, but given no keys or mailboxes, which would take a thousand agents a while.
    listed = {"agents": {f"agent-{n}": {"tags": [f"team-{n % 10}"]} for n in range(1000)}}
    async with Access.local(swarm.dir).connect() as link:
        await buckets.rewrite(link, "swarm-directory", "agents", lambda _: encode(listed))
    await swarm.serve()
    await page.set_viewport_size({"width": 360, "height": 740})
    await page.goto(swarm.site.url)
    await page.get_by_label("Token").fill("a guess")
    await press(page, "Log in")
    await expect(page.get_by_role("alert")).to_contain_text("not this swarm's")
    await page.get_by_label("Token").fill(swarm.site.tokens["viewer"])
    await press(page, "Log in")
    await expect(page.get_by_label("Needs you")).to_contain_text("1,000 agents are offline")
    await expect(page.locator("tbody tr")).to_have_count(50)
    await press(page, "Next")
    await expect(page.locator("tbody tr").first).to_contain_text("agent-50")

    header = {"agent": "agent-777", "turn_state": "thinking", "model": "m" * 200, "hive": "h" * 99}
    await swarm.forge("agent-state.agent-777", header)
    await page.get_by_label("Filter by state").select_option("thinking")
    await expect(page.locator("tbody tr")).to_have_text([re.compile("agent-777")])
    await page.get_by_label("Filter by name").fill(" Agent-8")
    await expect(page.get_by_text("No agent matches.")).to_be_visible()

    backgrounds = set()
    for scheme, place, title in (
        ("light", "#name=777", "The swarm"),
        ("dark", "#agent=agent-777", "agent-777"),
    ):
        await page.emulate_media(color_scheme=scheme)
        await page.goto(f"{swarm.site.url}/{place}")
        await expect(page.locator("main h1")).to_have_text(title)
        await expect(page.get_by_text("m" * 200)).to_be_visible()
        backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert await page.evaluate("document.documentElement.scrollWidth") == 360
        assert await page.locator("[type=checkbox], textarea, .danger").count() == 0
    assert len(backgrounds) == 2


async def test_a_double_click_does_not_reach_the_card_that_slides_under_it(swarm, page):
    await swarm.add("iris", external=True)
    iris = await swarm.client("iris")
    for text in ("one", "two"):
        await swarm.controller.send("iris", text)
        await iris.reject(await iris.receive(), "no")
    await swarm.serve()
    await log_in(page, swarm)
    await expect(page.get_by_role("button", name="Replay").last).to_be_enabled()
    # In the page, since the guard is measured in time and a round trip could outlast it.
    await page.evaluate("""() => new Promise((done) => {
        const replays = () => [...document.querySelectorAll("button")]
            .filter((button) => button.textContent === "Replay");
        new MutationObserver((_, observer) => {
            if (replays().length !== 1) return;
            observer.disconnect();
            done(replays()[0].click());
        }).observe(document.body, { childList: true, subtree: true });
        replays()[0].click();
    })""")
    await expect(page.get_by_role("button", name="Replay")).to_be_enabled()
    assert [dead.text for dead in await swarm.controller.dead_letters()] == ["two"]


async def test_an_alert_shows_its_mend_and_a_stopped_chain_goes_on_with_a_click(swarm, page):
    await swarm.add("iris", "atlas", command=WORKER, reply=True)
    await swarm.controller.set_limits(max_hops=1)
    async with swarm.connect("iris") as iris:
        await iris.send("atlas", "CHATTER")
    swarm.launch("iris", "atlas")
    await swarm.serve()
    await log_in(page, swarm)
    needs_you = page.get_by_label("Needs you")
    await expect(needs_you).to_contain_text("met max_hops (1) on its way to iris")
    await expect(needs_you).to_contain_text("Mend: swarm-controller resume atlas")
    await press(page, "Let it go on")
    await expect(needs_you).to_contain_text("iris: hop limit")
    await expect(needs_you).not_to_contain_text("atlas: hop limit")
    await press(needs_you, "Dismiss")
    await expect(needs_you).to_have_count(0)


async def test_always_on_the_page_grants_the_rule_that_it_shows(swarm, page):
    await swarm.claude("iris", tools=["Bash(ls *)"])
    await swarm.serve()
    swarm.model.script = Steps(bash("npm run deploy"))
    await swarm.controller.send("iris", "go")
    await log_in(page, swarm)
    await expect(page.get_by_label("Needs you")).to_contain_text("Always allows: Bash(npm run")
    await press(page, "Always")
    assert (await until(swarm.controller.grants))[0].grant.startswith("Bash(npm run")
