"""What the money has bought."""

import csv
from datetime import UTC, datetime

from playwright.async_api import expect

from tests.controller.dashboard.page.driving import PHONE, fits, log_in, press, take_turns

MARKUP = "<img src=x onerror=alert(1)>"


async def test_costs_are_grouped_sorted_and_downloaded(swarm, page):
    await swarm.add("iris", "juno", external=True)
    turn = {"model": "opus", "usd": 1.5, "prompt_tokens": 100, "cached_tokens": 75}
    await take_turns(swarm, "iris", turn, turn | {"result": "failed"})
    await take_turns(swarm, "juno", *[{"model": MARKUP, "usd": 0.1}] * 4)
    await swarm.forge("agent-progress.iris", {"spend": {datetime.now(UTC).date(): {"opus": 4}}})
    await swarm.serve()
    await page.set_viewport_size(PHONE)
    await log_in(page, swarm, "viewer", at="#costs")
    names = page.get_by_role("rowheader")
    await expect(names).to_contain_text(["opus", MARKUP, "no finished turn accounts for"])
    await expect(page.get_by_role("row", name="opus").get_by_role("cell")).to_have_text(
        ["$3.00", "2", "$1.50", "0", "\N{EN DASH}", "50%", "0", "75%"]
    )
    assert await fits(page)

    await press(page, "Agent")
    await expect(names).to_have_text(["iris", "juno"])
    await press(page, "Turns")
    await expect(names).to_have_text(["juno", "iris"])
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download CSV").click()
    rows = csv.DictReader((await (await download.value).path()).read_text().splitlines())
    assert [(one["agent"], float(one["usd"])) for one in rows] == [("iris", 4), ("juno", 0.4)]
