"""Budgets, their alerts, and the time zone of their days."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from playwright.async_api import expect

from tests.controller.dashboard.page.driving import PHONE, confirm, fits, log_in, press, show
from tests.support.programs import until
from tests.support.scripts import Steps, cast, costing, run


async def test_a_shared_budget_is_set_raised_from_its_alert_and_lifted(swarm, page):
    swarm.model.script = cast(iris=Steps(costing(0.5, run("true"))))
    await swarm.api("iris")
    await swarm.add("juno", external=True)
    await swarm.serve()
    await log_in(page, swarm, at="#budgets")
    await press(page, "Add shared budget")
    await page.get_by_role("dialog").get_by_label("Agents").fill("juno, iris")
    await page.get_by_label("US dollars").fill("0.40")
    await page.get_by_role("combobox", name="Per").select_option("week")
    await confirm(page, "Set")
    pool = page.get_by_label("Shared budgets").get_by_role("listitem")
    await expect(pool).to_contain_text("$0.00 of $0.40 a week")

    await swarm.controller.send("iris", "work")
    await page.get_by_role("link", name="Swarm", exact=True).click()
    card = page.locator("article", has_text="iris is parked: budget spent")
    await expect(card.get_by_role("button")).to_have_text(
        ["Raise shared budget", "Drop waiting mail"]
    )
    await press(card, "Raise shared budget")
    await page.get_by_label("US dollars a week").fill("5")
    await confirm(page, "Set")
    await expect(card).to_have_count(0)

    waits = "it has used its allowance of the shared budget of iris,juno ($5.00 a week)"
    alerts = [{"code": "allowance_used", "text": waits, "mend": ""}]
    await show(swarm, "juno", "parked", reason=waits, alerts=alerts)
    card = page.locator("article", has_text="juno is parked: allowance used")
    await expect(card.get_by_role("button")).to_have_text(["See budgets"])
    await press(card, "See budgets")
    await expect(pool).to_contain_text("of $5.00 a week")
    await expect(pool).to_contain_text("Runs out in")
    await page.set_viewport_size(PHONE)
    assert await fits(page)
    await pool.get_by_role("button", name="Lift").click()
    await confirm(page, "Lift")
    await expect(pool).to_have_count(0)
    assert await swarm.controller.budgets.shared() == []


async def test_the_fullest_budgets_come_first_and_days_follow_the_time_zone(swarm, page):
    # At any hour, one of these two has another date than UTC.
    zone = "Pacific/Kiritimati" if datetime.now(UTC).hour >= 11 else "Etc/GMT+12"
    today, names = datetime.now(ZoneInfo(zone)).date(), [f"a{n}" for n in range(8)]
    await swarm.add(*names, external=True)
    await swarm.controller.set_budget("@all", 7)
    await swarm.serve()
    await log_in(page, swarm, at="#budgets")
    await press(page, "Set time zone")
    await page.get_by_role("combobox", name="Time zone").fill(zone.lower())
    for usd, name in enumerate(names):
        spend = {today: {"opus": usd}, today - timedelta(days=6): {"opus": 1}}
        await swarm.forge(f"agent-progress.{name}", {"spend": spend})
    await confirm(page, "Set")
    await expect(page.locator(".heading")).to_contain_text(f"midnight {zone}")
    rows = page.get_by_label("Agents' own budgets").get_by_role("listitem")
    await expect(rows.locator(".name")).to_have_text(names[:1:-1])
    await expect(rows.first).to_contain_text("$7.00 of $7.00 a day100%Spent")
    await press(page, "Show 2 more budgets")
    await expect(rows).to_have_count(8)
    await page.get_by_role("searchbox").fill("a0")
    await expect(rows.locator(".name")).to_have_text(["a0"])

    await page.get_by_role("link", name="Swarm", exact=True).click()
    chart = page.get_by_role("region", name="Spend")
    await press(chart, "7 d")
    await expect(chart.locator(".sum")).to_have_text("$36.00 in all")
    await expect(chart.locator("title").last).to_have_text(f"{today:%b} {today.day}: $28.00")


async def test_budgets_are_read_one_at_a_time_and_only_while_they_are_shown(swarm, page):
    async def reads_after(seconds):
        """Time passes for the rests between readings alone, so that the stream stays live."""
        await page.evaluate("ms => { window.skipped += ms }", seconds * 1000)
        await press(page.get_by_role("banner"), "Theme: auto")
        for theme in ("light", "dark"):  # Each draws the page again.
            await press(page.get_by_role("banner"), f"Theme: {theme}")
        return len(asked)

    asked = []
    await swarm.serve()
    await page.add_init_script("window.skipped = 0; performance.now = () => window.skipped")
    await page.route("**/api/budgets", lambda route: asked.append(route))
    await log_in(page, swarm, at="#budgets")
    await until(lambda: asked)
    assert await reads_after(10) == 1
    await asked[0].continue_()
    await expect(page.get_by_label("Shared budgets")).to_contain_text("None yet")
    assert await reads_after(10) == 1, "a slow reading is followed by a longer rest"
    await reads_after(60)
    await until(lambda: len(asked) == 2)
    await asked[1].continue_()
    await page.get_by_role("link", name="Swarm", exact=True).click()
    await expect(page.get_by_label("Totals")).to_be_visible()
    assert await reads_after(600) == 2
