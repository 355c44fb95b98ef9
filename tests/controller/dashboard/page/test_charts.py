"""The charts of spend."""

from playwright.async_api import expect

from tests.controller.dashboard.page.driving import log_in, press
from tests.support.programs import until
from tests.support.scripts import Gate, Steps, cast, costing, run


async def test_every_chart_agrees_with_spend_during_a_turn_after_a_crash_and_a_removal(swarm, page):
    async def all_show(usd):
        async def is_stored():
            return round(sum(one.usd for one in await swarm.controller.spend()), 2) == usd

        await until(is_stored)
        for span in ("24 h", "30 d", "7 d"):
            await press(panel, span)
            await expect(panel.get_by_role("button", name=span)).to_have_attribute(
                "aria-pressed", "true"
            )
            await expect(panel.locator(".sum")).to_have_text(f"${usd:.2f} in all")

    await swarm.add("iris", "juno", harness="api")
    swarm.model.script = cast(
        iris=Steps(costing(0.5, run("true")), Gate()),
        juno=Steps(costing(0.25, run("true")), Gate()),
    )
    iris, juno = swarm.launch("iris"), swarm.launch("juno")
    await swarm.serve()
    await log_in(page, swarm)
    panel = page.get_by_role("region", name="Spend")
    await swarm.controller.send("iris", "work")
    await all_show(0.5)
    await iris.kill()
    await swarm.controller.send("juno", "work")
    await all_show(0.75)
    await juno.kill()
    await swarm.members.remove_agent("iris", drop_mail=True)
    await all_show(0.25)
