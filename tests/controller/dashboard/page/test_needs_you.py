"""Questions, permissions, and the causes that stop agents."""

import json
import sys

from playwright.async_api import expect

from tests.controller.dashboard.page.driving import (
    PHONE,
    left_of,
    log_in,
    press,
    put_question,
    row,
    show,
)
from tests.support.programs import until


async def answers(swarm, agent):
    return list((await swarm.controller.limits(agent)).answers.values())


async def test_a_permission_shows_the_command_the_file_or_the_diff_and_all_else(swarm, page):
    calls = {
        "iris": ("Write", {"content": "one\n" * 200 + "last", "file_path": "/a.txt"}),
        "juno": ("Edit", {"old_string": "a\nb\nc", "new_string": "a\nB\nc", "replace_all": True}),
        "kay": ("Bash", {"command": "mv אחד שתיים", "timeout": 12345678901234567891}),
    }
    await swarm.add(*calls, external=True)
    for agent, (tool, given) in calls.items():
        await put_question(swarm, agent, "permission", f"{tool} {json.dumps(given)}")
    await swarm.serve()
    await log_in(page, swarm)
    write, edit, bash = (page.locator("article", has_text=f"{name} asks") for name in calls)

    await expect(write.locator("dd")).to_have_text(["/a.txt", "one\n" * 200 + "last"])
    await expect(edit.locator(".removed, .added")).to_have_text(["- b", "+ B"])
    await expect(edit).to_contain_text("replace_alltrue")
    await expect(bash.locator("dd")).to_have_text(["mv אחד שתיים", "12345678901234567891"])
    assert await left_of(bash, "mv") < await left_of(bash, "אחד") < await left_of(bash, "שתיים")

    # Twice in one go, as a key that is held does it: the card is still there for the second.
    await expect(write.get_by_role("button", name="Allow")).to_be_enabled()
    await write.get_by_role("button", name="Allow").evaluate("one => { one.click(); one.click() }")
    await expect(write).to_have_count(0)
    await edit.get_by_label("Reason to deny").fill("keep it small")
    await press(edit, "Deny")
    await expect(edit).to_have_count(0)
    await bash.get_by_role("button", name="Deny").dblclick()
    await expect(bash).to_have_count(0)
    given = [await answers(swarm, agent) for agent in calls]
    assert given == [["yes"], ["no, keep it small"], ["no"]]
    await expect(page.locator(".toast.failed")).to_have_count(0)


async def test_on_a_phone_a_questions_controls_come_to_the_composer(swarm, page):
    await swarm.add("iris", external=True)
    await swarm.serve()
    await page.set_viewport_size(PHONE)
    await log_in(page, swarm, at="#agent=iris")
    await page.get_by_label("Message").fill("I was just writing")
    for content in ("short", "long\n" * 300):
        given = json.dumps({"file_path": "a.txt", "content": content})
        await put_question(swarm, "iris", "permission", f"Write {given}")
        await expect(page.get_by_label("Needs you")).to_contain_text(content[:4])
        for name in ("Allow", "Deny"):
            await expect(page.get_by_role("button", name=name)).to_be_in_viewport(ratio=1)
        await expect(page.get_by_label("Message")).to_be_in_viewport(ratio=1)


async def test_parked_agents_are_grouped_by_cause_each_with_what_mends_it(swarm, page):
    def parked(agent, code, text, mend):
        alerts = [{"code": code, "text": text, "mend": mend}]
        return show(swarm, agent, "parked", reason=text, alerts=alerts)

    program = swarm.root / "program"
    program.write_text(f"#!{sys.executable}.gone\n")
    program.chmod(0o755)
    await swarm.add("iris", command=[str(program)])
    tags = [f"a-rather-long-tag-{number}" for number in range(4)]
    await swarm.add("juno", "kay", "lee", "max", "ned", external=True, tags=tags)
    for agent in ("iris", "juno", "kay"):
        await swarm.controller.send(agent, f"work for {agent}")
    await swarm.start("iris")
    await swarm.serve()
    for agent, usd in (("juno", "0.25"), ("kay", "5.00")):
        await parked(agent, "budget_spent", f"its daily budget of ${usd} is spent", "raise it")
    limit = "it has met a rate limit, " * 15
    for agent, text in (("lee", limit), ("max", limit), ("ned", "its key is wrong")):
        await parked(agent, "model_failing", text, f"run `resume {agent}`")
    await log_in(page, swarm)

    cards = page.get_by_label("Needs you").locator("article")
    await expect(cards.locator("h3")).to_have_text(
        [
            "iris is parked: harness failing",
            "2 agents are parked: budget spent",
            "2 agents are parked: model failing",
            "ned is parked: model failing",
        ]
    )
    await expect(cards.nth(1)).to_contain_text("$0.25 is spentjuno")
    await expect(cards.nth(2)).to_contain_text(f"{limit}leemaxMend: run resume NAME")
    await expect(cards.nth(3).get_by_role("button")).to_have_text(
        ["Try now", "Set model", "Set mail aside"]
    )
    await expect(row(page, "lee")).to_contain_text(limit)
    clipped = "all => all.filter(one => one.title || one.scrollWidth > one.clientWidth + 1).length"
    assert await page.locator("main :is([title], .tags, .remark)").evaluate_all(clipped) == 0

    await press(cards.nth(1), "Drop waiting mail")
    await press(page.get_by_role("dialog", name="Drop 2 messages"), "Drop")
    await swarm.drained("juno", "kay")
    await press(cards.first, "Set mail aside")
    await press(page.get_by_role("dialog"), "Set aside")
    assert [dead.text for dead in await until(swarm.controller.dead_letters)] == ["work for iris"]
