"""What is on the branch has passed the check, and the user's own work is never touched."""

import asyncio
import itertools
import subprocess

import pytest

from swarm_wire.errors import SwarmError
from tests.support.programs import until
from tests.support.shop import Repo


async def test_a_task_lands_as_one_checked_commit_and_the_users_checkout_is_untouched(shop):
    repo = shop.repo
    (repo.path / "README").write_text("Half an edit.\n")
    (repo.path / "staged").write_text("new\n")
    repo.git("add", "staged")
    before = repo.git("status", "--porcelain", "--branch"), (repo.path / ".git/index").read_bytes()
    await shop.open(check="test -f cart && echo fine")
    task = await shop.add(
        "echo 1 >cart; git add cart; git commit -qm mine; echo 2 >till; echo x >junk.log",
        "git add --force junk.log; mkdir __pycache__; touch __pycache__/a; echo I made a cart.",
        title="Add a cart",
    )

    (status,) = await shop.lands(task)

    assert (task, status.agent, status.rounds) == ("shop-1", "w1", 0)
    assert repo.git("rev-list", "swarm").split() == [status.commit, shop.first]
    assert repo.files() == [".gitignore", "README", "cart", "till"]
    shown = repo.git("log", "-1", "--format=%an%n%B", "swarm")
    assert shown == "w1\nAdd a cart\n\nI made a cart.\n\nTask: shop-1"
    assert (repo.path / ".git/index").read_bytes() == before[1]
    assert repo.git("status", "--porcelain", "--branch") == before[0]
    assert shop.turns()[0][0] == "w1 task shop-1"
    assert shop.turns()[0][1].startswith("Add a cart\n\n$ echo 1")
    history = [(one.by, one.what, one.detail) for one in await shop.history(task)]
    assert history[2:] == [
        ("w1", "committed", "I made a cart."),
        ("w1", "passed", "fine"),
        ("the lander", "landed", "fine"),
    ]
    assert "+++ b/till" in (await shop.tasks.diff(task)).text
    await until(lambda: not list(shop.rig.dir.root.glob("**/clone")))


async def test_two_tasks_that_pass_alone_and_fail_together_never_both_land(shop):
    await shop.open("w1", "w2", check="! { test -f a && test -f b; }")
    tasks = [await shop.add(f"touch {name}; hold {name}") for name in "ab"]
    for name in "ab":
        await shop.held(name)
    shop.release("a"), shop.release("b")

    ended = await shop.tasks.wait(*tasks, timeout=60)

    assert sorted(one.state for one in ended) == ["failed", "landed"]
    assert len({"a", "b"} & set(shop.repo.files())) == 1
    (failed,) = [one for one in ended if one.state == "failed"]
    first, *_ = await shop.history(failed.id, "returned")
    assert (first.by, first.text) == ("the lander", "the check exited with 1 on top of swarm")
    assert failed.id in (await shop.alerts("task_failed"))[0].text


async def test_a_check_that_passes_only_by_an_ignored_file_lands_nothing(shop):
    await shop.open(check="test ! -f app || test -f secret.log")
    await shop.reaches(await shop.add("touch app secret.log"), state="failed", rounds=3)
    assert shop.repo.landed() == []


async def test_a_failed_check_goes_back_with_its_output_and_its_work(shop):
    await shop.open(check="! grep bug code")
    task = await shop.add(
        "if [ -f code ]; then sed -i s/bug/mended/ code; else echo a bug >code; fi"
    )

    assert (await shop.lands(task))[0].rounds == 1

    assert shop.repo.read("code") == "a mended"
    assert "the check exited with 1: a bug\n\na bug" in shop.turns()[1][1]


async def test_a_conflict_goes_back_and_its_markers_never_land(shop):
    await shop.open("w1", "w2")
    late = await shop.add(
        'case "$CAUSE" in *"still has the markers"*) echo both >README;;',
        '*conflicts*) grep -q "^<<<<<<<" README;; *) echo late >README; hold late;; esac',
    )
    await shop.held("late")
    await shop.lands(await shop.add("echo early >README"))
    shop.release("late")

    assert (await shop.lands(late))[0].rounds == 2

    assert [one.text for one in await shop.history(late, "returned")] == [
        "it conflicts with swarm in README",
        "its work cannot be taken: 'README' still has the markers of a conflict",
    ]
    assert shop.repo.read("README") == "both"


async def test_a_check_that_fails_on_the_base_is_an_alert_and_no_round(shop):
    shop.repo.commit({"broken": ""})
    await shop.open(check="! ls broken")
    task = await shop.add("touch a")

    (alert,) = await shop.alerts("landing_waits")
    assert "its check fails on the base" in alert.text
    await shop.reaches(task, state="landing", rounds=0)
    shop.repo.commit({"broken": None})

    assert [(one.state, one.rounds) for one in await shop.tasks.wait(task)] == [("landed", 0)]
    assert len(shop.turns()) == 1
    await shop.has_no_alerts()


async def test_a_task_that_mends_the_base_lands_and_lets_the_others_through(shop):
    shop.repo.commit({"broken": ""})
    await shop.open(check="! ls broken")
    other = await shop.add("touch a")
    await shop.alerts("landing_waits")
    mend = await shop.add("rm broken")
    await shop.lands(other)
    assert shop.repo.landed() == [mend, other]


async def test_a_check_has_a_time_limit(shop):
    await shop.open(check="test ! -f slow || sleep 1000", check_seconds=3)
    slow = await shop.add("touch slow")
    (first, *_) = await until(lambda: shop.history(slow, "returned"))
    assert first.text == "the check took more than 3 s"


async def test_what_setup_makes_or_changes_is_committed_only_if_the_worker_changes_it(shop):
    setup = "mkdir -p deps; touch deps/lib deps/edited; echo by setup >>README"
    await shop.open(setup=setup, check="ls deps/lib")
    await shop.lands(await shop.add("ls deps/lib >deps/mine; echo more >>deps/edited"))
    assert shop.repo.files() == [".gitignore", "README", "deps/edited", "deps/mine"]
    assert shop.repo.read("README") == "A shop."


async def test_a_file_that_a_later_round_has_git_ignore_does_not_land(shop):
    shop.repo.commit({"tracked.log": "old"})
    await shop.open(check="grep env .gitignore || test ! -f .env")
    again = "echo .env >>.gitignore; echo new >tracked.log"
    await shop.lands(await shop.add(f"if [ -f .env ]; then {again}; else touch .env; fi"))
    assert shop.repo.files() == [".gitignore", "README", "tracked.log"]
    assert shop.repo.read("tracked.log") == "new"


async def test_files_folders_and_links_can_take_each_others_places(shop):
    shop.repo.commit(dict.fromkeys(("file", "folder/a", "moved/a", "gone/a", "run", "é -x"), "x"))
    await shop.open()
    task = await shop.add(
        "rm file; mkdir file; touch file/a; rm -r folder gone; touch folder",
        "mv moved there; ln -s there moved; chmod +x run; echo y >'é -x'; touch -- --all",
    )
    await shop.lands(task)
    listed = shop.repo.git("ls-tree", "-rz", "--format=%(objectmode) %(path)", "swarm")
    assert [one for one in listed.split("\0") if one and "README" not in one][2:-1] == [
        *("100644 file/a", "100644 folder", "120000 moved", "100755 run", "100644 there/a"),
    ]
    assert (shop.repo.read("é -x"), shop.repo.read("--all")) == ("y", "")


async def test_a_base_that_fails_for_a_passing_cause_is_tried_again(shop, monkeypatch):
    monkeypatch.setattr("swarm_controller.landing.merge_queue._BASE_IS_TRIED_AGAIN_SECONDS", 1)
    down = shop.shared / "down"
    await shop.open(check=f"test ! -f {down} && sleep 1.5 && test ! -f bad")
    await shop.lands(await shop.add("touch first"))
    down.touch()
    bad, good = await shop.add("touch bad"), await shop.add("touch good")
    for task in (bad, good):
        await until(lambda task=task: shop.history(task, "delayed"))
    down.unlink()

    assert (await shop.lands(good))[0].rounds == 0
    await until(lambda: shop.history(bad, "returned"))


async def test_the_branch_may_be_the_base_or_be_checked_out_when_the_project_is_added(rig):
    repo = Repo(rig.root / "shop")
    repo.commit({"README": ""})
    assert (await rig.members.add_project("a", repo.path, branch="main")).base == "main"
    repo.git("switch", "--create", "swarm")
    assert (await rig.members.add_project("b", repo.path)).base == "main"


async def test_the_users_commits_to_base_and_to_the_branch_are_kept_and_built_on(shop):
    repo = shop.repo
    await shop.open(check="true")
    await shop.lands(await shop.add("touch a"))
    on_base = repo.commit({"on-base": ""})
    repo.git("switch", "swarm")
    on_branch = repo.commit({"on-branch": ""})
    repo.git("switch", "--create", "feature", "main")
    elsewhere = repo.commit({"on-feature": ""})

    await shop.lands(await shop.add("ls on-* >seen"))

    assert repo.read("seen").split() == ["on-base", "on-branch"]
    assert (repo.has(on_base), repo.has(on_branch), repo.has(elsewhere)) == (True, True, False)


async def test_what_the_user_takes_off_the_branch_does_not_come_back_with_later_work(shop):
    await shop.open()
    await shop.lands(await shop.add("touch unwanted"))
    task = await shop.add("touch b; hold b")
    await shop.held("b")
    shop.repo.git("branch", "--delete", "--force", "swarm")
    shop.release("b")
    await shop.lands(task)
    assert shop.repo.files() == [".gitignore", "README", "b"]


@pytest.mark.parametrize(
    ("files", "why"), [({"a": "the user's"}, "they conflict in a"), ({"b": ""}, "the check exited")]
)
async def test_a_base_that_cannot_be_merged_is_an_alert_and_holds_up_nothing(shop, files, why):
    await shop.open(check="! { test -f a && test -f b; }")
    await shop.lands(await shop.add("echo ours >a"))
    on_base = shop.repo.commit(files)

    await shop.lands(await shop.add("touch c"))

    assert why in (await shop.alerts("project_trouble"))[0].text
    assert not shop.repo.has(on_base)


@pytest.mark.parametrize("where", ["here", "in a worktree"])
async def test_landing_waits_while_the_branch_is_checked_out(shop, where):
    repo = shop.repo
    await shop.open()
    repo.git("config", "receive.denyCurrentBranch", "updateInstead")
    folder = repo.path if where == "here" else shop.rig.root / "worktree"
    repo.git(
        *(
            ["switch", "-c", "swarm"]
            if where == "here"
            else ["worktree", "add", "-b", "swarm", folder]
        )
    )
    task = await shop.add("touch a")

    assert "the branch swarm is checked out" in (await shop.alerts("landing_waits"))[0].text
    assert (repo.landed(), (folder / "a").exists()) == ([], False)
    repo.git("-C", folder, "switch", "--detach")

    assert [(one.state, one.rounds) for one in await shop.tasks.wait(task)] == [("landed", 0)]
    await shop.has_no_alerts()


async def test_landing_waits_while_a_remote_refuses_the_push(shop):
    remote = shop.rig.root / "remote.git"
    shop.repo.git("clone", "--bare", ".", remote)
    (hook := remote / "hooks/pre-receive").write_text("#!/bin/sh\necho not tonight >&2; exit 1\n")
    hook.chmod(0o755)
    await shop.enrol("w1")
    await shop.rig.members.add_project("shop", f"file://{remote}")
    await shop.rig.serve()
    await shop.start("w1")
    task = await shop.add("touch a")

    assert "not tonight" in (await shop.alerts("landing_waits"))[0].text
    hook.unlink()

    (status,) = await shop.lands(task)
    assert shop.repo.git("-C", remote, "rev-parse", "swarm") == status.commit


async def test_several_tasks_are_checked_at_once_and_one_that_fails_takes_no_other_along(shop):
    """The lander's clone is the one whose branch is named `check`."""
    wait = f"until [ -e {shop.shared}/go ]; do sleep 0.05; done; test ! -f bad"
    await shop.open(check=f'[ "$(git branch --show-current)" != check ] || {{ {wait}; }}')
    tasks = [await shop.add(f"touch {name}") for name in ("a", "bad", "c", "d")]

    def being_checked():
        clones = shop.rig.dir.project("shop").glob("check-*/tasks/clone")
        return sorted(sorted(one.name for one in clone.glob("[a-d]*")) for clone in clones)

    await until(lambda: being_checked() == [["a", "bad", "c", "d"][:n] for n in (1, 2, 3, 4)])
    (shop.shared / "go").touch()

    ended = await shop.tasks.wait(timeout=60)
    assert [one.state for one in ended] == ["landed", "failed", "landed", "landed"]
    assert shop.repo.landed() == [tasks[0], *tasks[2:]]


async def test_a_base_that_moves_faster_than_the_check_keeps_nothing_from_landing(shop):
    await shop.open(check='[ "$(git branch --show-current)" != check ] || sleep 3')
    task, commits = await shop.add("touch a"), itertools.count()

    async def has_landed():
        shop.repo.commit({"busy": str(next(commits))})
        await asyncio.sleep(0.5)
        return (await shop.status(task)).state == "landed"

    await until(has_landed)


async def test_a_task_waits_for_those_it_comes_after_and_starts_on_top_of_them(shop):
    await shop.open("w1", "w2")
    first = await shop.add("hold a; touch a")
    second = await shop.add("cp a b", after=[first])
    await shop.held("a")
    await shop.reaches(second, state="waiting", reason=f"it waits for {first}")
    shop.release("a")
    assert (await shop.lands(second))[0].rounds == 0


async def test_nothing_changed_is_blocked_and_so_is_a_change_that_has_landed_already(shop):
    await shop.open("w1", "w2")
    idle = await shop.add("echo All done.")
    await shop.reaches(idle, state="blocked", reason="its worker changed nothing")
    twin = await shop.add("touch a; hold twin")
    await shop.held("twin")
    await shop.lands(await shop.add("touch a"))
    shop.release("twin")
    await shop.reaches(twin, state="blocked", reason="swarm has all of its change already")
    assert len(shop.repo.landed()) == 1


def _with_a_submodule(repo):
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},library")
    repo.git("commit", "--message", "Add a submodule")


def _shallow(repo):
    (repo.path / ".git/shallow").write_text(repo.commit({"more": ""}) + "\n")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (_with_a_submodule, "has submodules"),
        (lambda repo: repo.commit({"art/.gitattributes": "*.psd filter=lfs -text\n"}), "Git LFS"),
        (_shallow, "shallow clone"),
        (lambda repo: repo.git("switch", "--detach"), "no branch checked out"),
        (lambda repo: repo.git("update-ref", "-d", "refs/heads/main"), "has no commit"),
        (lambda repo: subprocess.run(["rm", "-rf", repo.path], check=True), "cannot be read"),
    ],
)
async def test_a_repository_that_cannot_be_used_is_refused_with_the_cause(rig, spoil, cause):
    repo = Repo(rig.root / "shop")
    repo.commit({"README": ""})
    spoil(repo)
    with pytest.raises(SwarmError, match=cause):
        await rig.members.add_project("shop", repo.path)
    assert (rig.dir.config.exists(), rig.dir.project("shop").exists()) == (False, False)
