"""The table of agents: its filters, its order, the selection, and the dialogs that it opens."""

import random

from playwright.async_api import expect

from swarm_controller.store import buckets
from swarm_controller.store.access import Access
from swarm_wire import encode
from swarm_wire.agent_inference import likely_meant
from tests.controller.cli.test_model_slips import REAL, SLIPS
from tests.controller.dashboard.page.driving import PHONE, log_in, press, row, show

STATES = ["waiting", "parked", "offline", "paused", "attached", "thinking", "idle", "done"]


async def listing(swarm, count):
    """Agents with no keys or mailboxes, which are quick to make."""
    tags = ["build", "builders", "docs"]
    agents = {f"a{number}": {"tags": [tags[number % 3]]} for number in range(count)}
    async with Access.local(swarm.dir).connect() as link:
        await buckets.rewrite(
            link, "swarm-directory", "agents", lambda _: encode({"agents": agents})
        )


async def test_the_filter_takes_tags_every_state_sorts_and_no_hidden_agent_is_selected(swarm, page):
    await listing(swarm, 8)
    await swarm.serve()
    for number, state in enumerate(reversed(STATES)):
        await show(swarm, f"a{number}", state)
    await log_in(page, swarm)
    await press(page, "State")
    await expect(page.locator("tbody .state-name")).to_have_text(STATES)

    await press(page, "Agent")
    name, selection = page.get_by_label("Filter by name"), page.get_by_label("Selection")
    for typed, numbers in {
        "@build": "036",
        "@Buil": "013467",
        "@docs, a1": "125",
        "docs": "",
        "@all": "01234567",
    }.items():
        await name.fill(typed)
        await expect(page.locator("tbody .name")).to_have_text([f"a{one}" for one in numbers])

    await page.get_by_label("Select all").check()
    await expect(selection).to_contain_text("8 selected")
    await page.get_by_label("Filter by state").select_option("idle")
    await expect(page.locator("tbody .name")).to_have_text(["a1"])
    await expect(selection).not_to_contain_text("selected")
    await show(swarm, "a2", "idle")
    await expect(page.locator("tbody .name")).to_have_text(["a1", "a2"])
    await page.get_by_label("Select all").check()
    await show(swarm, "a1", "thinking")
    await expect(selection).to_contain_text("1 selected")
    await press(selection, "Set effort")
    await expect(page.get_by_role("dialog").get_by_role("heading")).to_have_text("Effort of a2")


async def test_the_selections_bar_moves_no_row_and_covers_no_focus(swarm, page):
    await listing(swarm, 30)
    await swarm.serve()
    await log_in(page, swarm)
    for size in ({"width": 1280, "height": 600}, PHONE):
        await page.set_viewport_size(size)
        box = row(page, "a29").get_by_role("checkbox")
        await box.focus()
        place = "one => one.getBoundingClientRect().top + scrollY"
        before = await box.evaluate(place)
        await page.keyboard.press("Space")
        await expect(page.get_by_label("Selection")).to_contain_text("1 selected")
        assert await box.evaluate(place) == before
        # Under the bar, yet within the window, so that the browser sees no need to scroll.
        await row(page, "a3").evaluate("one => one.scrollIntoView()")
        await row(page, "a3").get_by_role("checkbox").focus()
        assert await page.evaluate("""() => {
            const { x, y } = document.activeElement.getBoundingClientRect();
            return document.elementFromPoint(x + 5, y + 5) === document.activeElement;
        }""")
        await press(page, "Clear")
        await expect(page.get_by_label("Select all")).to_be_focused()


async def test_a_budget_is_what_was_typed_and_a_slip_in_a_model_gets_a_question(swarm, page):
    async def set_model(typed):
        await press(page, "Set model")
        await page.get_by_role("combobox", name="Model").fill(typed)
        await page.keyboard.press("Enter")

    async def models():
        await expect(dialog).to_have_count(0)
        return [one.inference["model"] for one in await swarm.controller.history("iris")]

    await swarm.add("iris", external=True)
    await swarm.controller.set_budget("iris", 0.25)
    await swarm.serve()
    await log_in(page, swarm, at="#agent=iris")
    dialog = page.get_by_role("dialog")
    await page.get_by_role("button", name="Set budget").dblclick(delay=50)
    await expect(dialog).to_contain_text("It is $0.25 now")
    await page.keyboard.type("5\n")
    await expect(dialog).to_have_count(0)
    assert (await swarm.controller.limits("iris")).budget_usd == 5

    await set_model("opsu")
    await expect(dialog).to_contain_text("Did you mean opus?")
    await press(dialog, "Use opus")
    assert await models() == ["opus"]
    await set_model("sonet")
    await press(dialog, "Keep sonet")
    await set_model("my-own-model")
    assert await models() == ["opus", "sonet", "my-own-model"]

    # A slow double click. By its second half, the first has put another Restore under the pointer.
    restores = page.get_by_role("button", name="Restore")
    await expect(restores).to_have_count(2)
    await restores.first.click()
    await expect(restores).to_have_count(3)
    await expect(restores.first).to_be_enabled()
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)
    await set_model("haiku")
    assert (await models())[3:] == ["sonet", "haiku"]

    choices = random.Random(1)
    names = [*SLIPS, *REAL]
    for name in choices.choices(names, k=2000):
        at = choices.randrange(len(name))
        names.append(
            name[:at] + choices.choice(["", "e", "-", "["]) + name[at + choices.randrange(3) :]
        )
    meant = "async names => names.map((await import('/static/models.js')).likelyMeant)"
    assert await page.evaluate(meant, names) == list(map(likely_meant, names))
