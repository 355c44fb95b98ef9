"""The commands for projects and tasks, as an operator types them."""

import pytest

from swarm_wire.errors import SwarmError
from tests.support.programs import until
from tests.support.shop import Shop

BACKLOG = """\
# Tonight

- [ ] Add a cart
  $ touch cart
- [x] Open the shop
- [ ] Break it
  $ touch bad
"""


async def test_the_whole_job_under_up(rig):
    shop = Shop(rig)
    await rig.up()
    await shop.enrol("w1", "rev")
    (backlog := rig.root / "backlog.md").write_text(BACKLOG)

    added = await rig.run(
        "add-project", "shop", shop.repo.path, "--check", "! ls bad", "--reviewers", "rev"
    )
    imported = await rig.run("task", "import", "shop", backlog)
    waited = await rig.run("task", "wait", "--all")

    assert "work lands on swarm, which follows main\nworkers: w1; reviewers: rev" in added.out
    assert imported.out.endswith("added 2 task(s); skipped 1 that the file calls done\n")
    assert (waited.code, waited.out.splitlines()[-1]) == (1, "1 of 2 task(s) have landed")
    assert "shop-2 is failed" in waited.err
    assert (await rig.run("task", "wait", "SHOP-1")).code == 0
    assert (await rig.run("task", "import", "shop", backlog, "--json")).json["added"] == []
    landed, failed = (await rig.run("task", "list", "--json")).json
    fields = ("id", "project", "title", "state", "agent", "usd", "commit", "reason")
    assert {name: landed[name] for name in fields} == {
        "id": "shop-1", "project": "shop", "title": "Add a cart", "state": "landed", "agent": "w1",
        "usd": 0, "commit": shop.repo.git("rev-parse", "swarm"), "reason": None,
    }  # fmt: skip
    assert (failed["reason"], failed["commit"]) == ("the check exited with 1: bad", None)
    assert (
        "w1  returned  the check exited with 1: bad\n    bad\n"
        in (await rig.run("task", "show", "shop-2")).out
    )
    assert "new file mode" in (await rig.run("task", "diff", "shop-2")).out
    assert "$ touch bad" in (await rig.run("task", "transcript", "shop-2")).out
    assert "task retry shop-2" in (await rig.run("status")).out
    branch = (await rig.run("task", "fetch", "shop-2", "--json")).json["branch"]
    assert "bad" in shop.repo.files(branch)

    assert (
        "shop has tasks that have not landed: shop-2"
        in (await rig.run("remove-project", "shop")).refusal()
    )
    assert (await rig.run("task", "cancel", "shop-2", "--json")).json["state"] == "cancelled"
    assert (await rig.run("remove-project", "shop")).code == 0
    assert not rig.dir.project("shop").exists()
    await shop.has_no_alerts()


async def test_with_approve_a_person_has_the_last_word(shop):
    rig = shop.rig
    await shop.open("w1", "rev", reviewers="rev", approve=True)
    task = await shop.add(
        "echo try >>a", review=['[ "$(wc -l <a)" -gt 1 ] || echo "Reject: too short"']
    )

    assert (await rig.run("task", "wait", task)).code == 1
    first = await shop.reaches(task, state="review", reason="it waits for your approval", rounds=1)
    assert f"task approve {task}" in (await shop.alerts("task_approval"))[0].mend
    assert (await rig.run("task", "reject", task, "One more.")).code == 0
    await shop.reaches(task, state="review", reason="it waits for your approval", rounds=2)
    with pytest.raises(SwarmError, match="has changed, and cannot be approved"):
        await shop.tasks.approve(task, work=first.work)
    assert shop.repo.landed() == []
    assert (await rig.run("task", "approve", task)).code == 0

    await shop.lands(task)
    assert shop.repo.read("a").split() == ["try"] * 3
    assert "the operator rejected it: One more." in shop.turns()[-2][1]
    assert (
        f"{task} is landed, and cannot be cancelled"
        in (await rig.run("task", "cancel", task)).refusal()
    )


async def test_cancel_and_interrupt_end_the_turn_and_keep_the_work(shop):
    await shop.open()
    task = await shop.add("[ -f half ] && touch more && hold b; touch half; hold a")
    later = await shop.add("touch b", after=[task])
    await shop.held("a")
    await shop.rig.controller.interrupt("w1")
    await shop.reaches(task, state="blocked", reason="the operator interrupted it")
    assert "b/half" in (await shop.tasks.diff(task)).text
    await shop.tasks.retry(task)
    await shop.held("b")
    assert "is working" in (await shop.rig.run("task", "reject", task)).refusal()

    await shop.tasks.cancel(task)

    await shop.rig.shows("w1", task=None, turn=None)
    await until(lambda: shop.history(task, "released"))
    assert "b/more" in (await shop.tasks.diff(task)).text
    (waiting,) = await shop.tasks.wait(later)
    assert waiting.reason == f"it waits for {task}, which you have cancelled"
    await shop.tasks.retry(later)
    await shop.lands(later)
    assert "half" not in shop.repo.files()


async def test_bad_input_is_refused_and_adds_nothing(shop):
    rig = shop.rig
    await shop.enrol("w1")
    await shop.add_project()
    add = ("task", "add", "shop")
    assert (await rig.run(*add, "One", "--id", "T1", "--json")).json["id"] == "T1"
    assert (await rig.run(*add, " One\n", "--id", "T1", "--json")).json["id"] == "T1"
    (cycle := rig.root / "cycle.csv").write_text("id,title,after\nx,Free,\na,A,b\nb,B,a\n")
    (unknown := rig.root / "unknown.csv").write_text("id,title,after\nx,Free,\na,A,nobody\n")
    before = rig.dir.config.read_text()

    for arguments, cause in [
        ((*add, "Two", "--after", "T1,nobody"), "'nobody', which is no task"),
        ((*add, "Two", "--id", "a", "--after", "a"), "in a cycle: a -> a"),
        (("task", "import", "shop", cycle), "in a cycle"),
        (("task", "import", "shop", unknown), "'nobody', which is no task"),
        ((*add, "Two", "--id", "T1"), "T1 is the id of another task"),
        ((*add, "Two", "--id", "a.>"), "cannot be a task's id"),
        ((*add, " "), "the title is blank"),
        ((*add, "x" * 201), "the title has 201 characters"),
        ((*add, "Two", "--budget", "nan"), "is no amount"),
        (("task", "add", "shpo", "Two"), "did you mean shop?"),
        (("task", "wait"), "or --all"),
        (("task", "diff", "T1"), "T1 has changed nothing"),
        (("add-project", "shop", shop.repo.path), "already in"),
        (("add-project", "b", shop.repo.path, "--reviewers", "w2"), "no agent is named 'w2'"),
        (
            ("add-project", "b", shop.repo.path, "--branch", "a..b"),
            "cannot be the name of a branch",
        ),
        (("add-project", "b", shop.repo.path, "--base", "nowhere"), "a branch named nowhere"),
        (("add-project", "b", "--", "--upload-pack=touch x:y"), "is not a path or a git URL"),
    ]:
        ran = await rig.run(*arguments)
        assert (bool(ran.code), ran.out, cause in ran.err) == (True, "", True), ran

    assert [one.id for one in await shop.tasks.list()] == ["T1"]
    assert rig.dir.config.read_text() == before


async def test_a_spreadsheets_order_and_ids_are_kept(shop):
    await shop.add_project()
    rows = "id,title,after\nUI-1,Page,2\n2,Table,\nshop-1,Mine,\n"
    piped = await shop.rig.run(
        "task", "import", "shop", "-", "--budget", "5", "--json", stdin=rows.encode()
    )
    added = [(one["id"], one["after"], one["budget_usd"]) for one in piped.json["added"]]
    assert added == [("UI-1", ["shop-1"], 5), ("shop-1", [], 5), ("shop-2", [], 5)]


async def test_doctor_finds_an_edit_of_a_project_that_is_not_applied(shop):
    await shop.add_project(check="true")
    shop.rig.dir.config.write_text(shop.rig.dir.config.read_text().replace('"true"', '"make"'))
    assert "is not applied: shop" in (await shop.rig.run("doctor")).out


async def test_a_task_that_needs_a_person_is_a_notification(shop):
    told = shop.rig.root / "told"
    with shop.rig.dir.config.open("a") as config:
        config.write(
            f'[notify.me]\ncommand = ["sh", "-c", "cat >>{told}"]\non = ["task_blocked"]\n'
        )
    await shop.open()
    await shop.add("true", title="Do nothing")
    await until(lambda: told.exists() and "shop-1 (Do nothing) is blocked" in told.read_text())
