"""The board, and a task's page."""

from playwright.async_api import expect

from swarm_wire import task_log
from tests.controller.dashboard.page.driving import PHONE, confirm, fits, log_in, press, row, show
from tests.controller.dashboard.task_forging import add_many, block, say

MARKUP = "<img src=x onerror=alert(1)> **A cart**"


async def act(page, verb):
    await press(page.locator("main"), verb)


async def test_a_task_is_added_read_rejected_and_approved_and_never_unseen(shop, page):
    await shop.open(check="echo all fine", approve=True)
    await log_in(page, shop.rig)
    await page.get_by_role("link", name="Tasks", exact=True).click()
    await act(page, "Add task")
    await page.get_by_label("Title").fill(MARKUP)
    await page.get_by_label("Description").fill("With *wheels*\n\n$ echo ++ wheel >>cart")
    await confirm(page, "Add")
    await page.get_by_label("Needs you").get_by_role("link", name=MARKUP).click()

    await expect(page.locator("h1")).to_have_text(MARKUP)
    await expect(page.locator("main img")).to_have_count(0)
    await expect(page.get_by_label("Description").locator("em")).to_have_text("wheels")
    await expect(page.get_by_label("History")).to_contain_text("all fine")
    added = page.get_by_label("Diff").locator(".added")
    await expect(added).to_have_text(["+++ wheel"])
    await act(page, "Reject")
    await page.get_by_label("Reason").fill("It needs two")
    await confirm(page, "Reject")
    await expect(page.get_by_label("History")).to_contain_text("It needs two")
    await expect(page.locator("[data-event=passed]")).to_have_count(2)
    await expect(page.get_by_label("Diff")).to_contain_text("There is newer work")
    await expect(page.get_by_role("button", name="Approve")).to_be_disabled()
    await expect(added).to_have_count(1)
    await act(page, "Show it")
    await expect(added).to_have_count(2)

    await act(page, "Approve")
    await expect(page.get_by_role("dialog")).to_be_visible()
    await shop.tasks.reject("shop-1", "Make it three")
    await expect(page.locator("[data-event=passed]")).to_have_count(3)
    await confirm(page, "Approve")
    await expect(page.get_by_role("alert")).to_contain_text("has changed")
    await page.keyboard.press("Escape")
    await act(page, "Show it")
    await expect(added).to_have_count(3)
    await act(page, "Approve")
    await confirm(page, "Approve")
    await expect(page.get_by_label("History")).to_contain_text("landed it")
    await act(page, "Show")
    await expect(page.get_by_label("Transcript")).to_contain_text("Make it three")


async def test_the_board_is_bounded_live_and_fits_a_phone(shop, page):
    await shop.enrol("w1")
    await shop.rig.serve()
    await page.set_viewport_size(PHONE)
    async with page.expect_response("**/api/projects"):
        await log_in(page, shop.rig)
    await expect(page.locator("nav [href='#board'], .projects")).to_have_count(0)
    await shop.add_project()
    await add_many(shop, 70)
    await say(shop, "operator", "later", task_log.Added("shop", "x" * 200, after=("shop-7",)))
    await block(shop, "shop-7", "w1", "Which colour?", usd=1.5)
    await show(shop.rig, "w1", "thinking", task="shop-2")
    await expect(row(page, "w1").get_by_role("link", name="shop-2")).to_be_visible()
    await expect(page.get_by_label("Projects")).to_contain_text("71 tasks · $1.50")

    await page.get_by_label("Needs you").get_by_role("link", name="shop-7").click()
    await expect(page.get_by_label("Cost")).to_contain_text("w1$1.50")
    assert await fits(page)
    await act(page, "Retry")
    await page.get_by_label("Note").fill("Blue")
    await page.get_by_label("Budget in").fill("$4")
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("History")).to_contain_text("Blue")
    await expect(page.get_by_label("Cost")).to_contain_text("Budget$4.00")
    await act(page, "Cancel task")
    await confirm(page, "Cancel task")

    await page.get_by_role("link", name="Tasks", exact=True).click()
    to_do = page.get_by_label("To do")
    await expect(page.get_by_label("Needs you")).to_contain_text("which you have cancelled")
    await expect(to_do.locator("li")).to_have_count(5)
    assert await fits(page)
    await press(to_do, "Show more (64)")
    await expect(to_do.locator("li")).to_have_count(55)
    await shop.tasks.cancel("shop-1")
    await expect(page.get_by_label("Cancelled").locator("li")).to_have_count(2)
    await page.keyboard.press("/")
    await page.keyboard.type("chore 70")
    await expect(page.locator(".task-card .task-id")).to_have_text(["shop-70"])
    await page.evaluate("location.hash = 'task=none'")
    await expect(page.get_by_role("alert")).to_contain_text("no task has the id")

    wall, refused = await page.context.new_page(), []
    wall.on("response", lambda response: response.status >= 400 and refused.append(response.url))
    await log_in(wall, shop.rig, "viewer", "#board")
    await wall.get_by_role("link", name="shop-7").click()
    await expect(wall.get_by_label("History")).to_contain_text("w1 blocked it")
    await expect(wall.locator("main button")).to_have_count(0)
    assert refused == []
