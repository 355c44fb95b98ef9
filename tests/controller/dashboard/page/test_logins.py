"""Logging in and out, and what each scope gets to see."""

from playwright.async_api import expect

from swarm_controller.dashboard.site import login_url
from tests.controller.dashboard.page.driving import log_in, press, put_question, tell


async def test_each_tab_keeps_its_own_scope_until_one_logs_out(swarm, page):
    await swarm.add("iris", external=True)
    await swarm.controller.send("iris", "a secret letter")
    iris = await swarm.client("iris")
    await iris.reject(await iris.receive(), "a secret reason")
    await swarm.controller.send("iris", "secret and waiting")
    await tell(swarm, "iris", {"event": "said", "text": "a secret answer"})
    await put_question(swarm, "iris", "question", "a secret question")
    reader = await swarm.members.add_token("reader", "read")
    await swarm.serve()

    await page.goto(f"{swarm.site.url}/#agent=iris")
    await page.get_by_label("Link or token").fill(login_url(swarm.dir, "operator"))
    await press(page, "Log in")
    await page.get_by_label("Message").fill("a secret draft")

    wall, refused = await page.context.new_page(), []
    wall.on("response", lambda response: response.status >= 400 and refused.append(response.url))
    await log_in(wall, swarm, "viewer")
    await expect(wall.get_by_role("banner")).to_contain_text("View only")
    for needed in ("iris asks", "1 dead letter"):
        await expect(wall.get_by_label("Needs you")).to_contain_text(needed)
    await wall.locator("tbody a").click()
    await expect(wall.get_by_label("Settings history")).to_contain_text("Nothing was ever set")
    await expect(wall.locator("main")).not_to_contain_text("secret")
    await expect(wall.locator("main")).not_to_contain_text("Loading")
    assert refused == []

    await wall.goto(f"{swarm.site.url}/?token={reader}#agent=iris")
    for text in ("secret letter", "secret answer", "secret question", "secret and waiting"):
        await expect(wall.locator("main")).to_contain_text(text)
    await expect(wall.locator("main :is(button, input, textarea)")).to_have_count(0)

    await page.reload()
    await press(page, "Pause")
    await expect(page.locator(".toast")).to_contain_text("Pausing iris")
    await press(wall, "Log out")
    for tab in (wall, page):
        await expect(tab.get_by_role("heading", name="Log in")).to_be_visible()
        await expect(tab.get_by_role("alert")).to_have_count(0)
    assert await page.evaluate("sessionStorage.length") == 0


async def test_a_lesser_token_gets_only_the_pages_that_it_can_read_and_no_actions(swarm, page):
    await swarm.add("iris", "juno", harness="api")
    await swarm.controller.set_budget("@all", 3)
    await swarm.controller.budgets.share("@all", 5)
    await swarm.controller.rollouts.start("@all", model="opus")
    await swarm.serve()
    refused = []
    page.on("response", lambda response: response.status >= 400 and refused.append(response.url))
    shown = {"Budgets": "of $3.00 a day", "Rollouts": "Changed 1 of 2", "Audit": "rollout start"}
    for scope, agents, pages in (
        ("read", None, ["Budgets", "Rollouts", "Audit"]),
        ("view", None, ["Budgets", "Rollouts"]),
        ("read", "iris", ["Budgets"]),
    ):
        token = await swarm.members.add_token(f"{scope}-{agents or 'all'}", scope, agents)
        await page.goto(f"{swarm.site.url}/?token={token}#audit")
        links = page.get_by_role("navigation").get_by_role("link")
        await expect(links).to_have_text(["Swarm", "Budgets", "Costs", *pages[1:]])
        await expect(page.locator("h1")).to_have_text("Audit" if "Audit" in pages else "The swarm")
        for name in pages:
            await links.filter(has_text=name).click()
            await expect(page.locator("main")).to_contain_text(shown[name])
            buttons = page.locator("main button:not(.choice *)")
            await expect(buttons).to_have_text(["Refresh"] * (name == "Audit"))
    await expect(page.get_by_label("Shared budgets")).to_have_count(0)
    assert refused == []
