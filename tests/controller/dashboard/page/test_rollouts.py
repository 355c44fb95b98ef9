"""Rollouts, and what the audit log shows of them."""

from playwright.async_api import expect

from tests.controller.dashboard.page.driving import (
    PHONE,
    confirm,
    fits,
    log_in,
    press,
    take_turns,
)


async def test_a_rollout_is_started_compared_aborted_and_promoted(swarm, page):
    await swarm.add("iris", "juno", "kay", harness="api")
    await swarm.serve()
    await log_in(page, swarm, at="#rollouts")
    await press(page, "Start rollout")
    await page.get_by_label("Agents").fill("@all")
    await page.get_by_label("Model", exact=True).fill("opsu")
    await page.get_by_label("Max cost ratio").fill("2.5")
    await confirm(page, "Start")
    await confirm(page, "Use opus")
    card = page.get_by_role("article").first
    await expect(card).to_contain_text("Changed 1 of 3 agents")
    (started,) = await swarm.controller.rollouts.list()
    assert (started.model, started.effort, started.bounds.max_cost_ratio) == ("opus", None, 2.5)

    (canary,), (old, leaver) = started.canaries, set(started.agents) - set(started.canaries)
    await swarm.controller.set_model(leaver, "haiku")
    await take_turns(swarm, canary, *[{"model": "opus", "usd": 0.4}] * 3)
    await take_turns(swarm, old, *[{"usd": 0.2}] * 3, {"result": "failed", "usd": 0.2})
    await expect(card).to_contain_text("Cost ratio 2.00\N{MULTIPLICATION SIGN} (1.")
    await expect(card).to_contain_text(f"Taken out{leaver}")
    for label, sides in (("Failed", ["0", "1"]), ("Cost a turn", ["$0.40", "$0.20"])):
        await expect(card.get_by_role("row", name=label).get_by_role("cell")).to_have_text(sides)
    await page.set_viewport_size(PHONE)
    assert await fits(page)
    await press(card, "Abort")
    await confirm(page, "Abort")
    await expect(card).to_contain_text("Put back 1 of 2 agents")
    await expect(card.get_by_role("button")).to_have_count(0)

    await swarm.controller.rollouts.start("@all", effort="low")
    await page.get_by_role("link", name="Audit").click()
    changes = page.get_by_label("Changes").get_by_role("listitem")
    await expect(changes.first).to_contain_text("effortnone → low")
    aborted = changes.filter(has_text="rollout abort")
    for part in ("token _operator", f"rollout {started.id}", "statecanary → aborted"):
        await expect(aborted).to_contain_text(part)
    assert await fits(page)

    await page.go_back()
    await press(card, "Promote")
    await confirm(page, "Promote")
    await expect(card).to_contain_text("Changed 3 of 3 agents")
    assert {one.requested.effort for one in await swarm.controller.status()} == {"low"}
