"""An agent's git runs nothing outside, and the user's repositories stay as they were."""

import pytest

from tests.apart.decoys import execs, git, repository, shell, unseen
from tests.support.claude_rig import put
from tests.support.programs import until
from tests.support.scripts import Steps, bash


async def test_hooks_that_a_repository_keeps_elsewhere_and_a_submodules_are_read_only(swarm):
    work, library = (repository(swarm.root / name) for name in ("project", "library"))
    git(work, "submodule", "add", library, "deps/lib")
    git(work, "config", "core.hooksPath", ".husky")
    repository(work / "beside")
    await swarm.add("iris", harness="api", api={"exec": True}, workdir=str(work))
    await swarm.start("iris")
    files = [".husky/pre-push", "beside/.git/config", "deps/lib/.git"]
    files += [f".git/modules/deps/lib/{name}" for name in ("config", "hooks/pre-commit")]
    for result in await execs(swarm, *(f"touch {name}" for name in files)):
        assert "Read-only file system" in result


@pytest.mark.parametrize("run_in", [shell, execs])
async def test_a_repository_that_an_agent_makes_and_stages_runs_nothing_outside(swarm, run_in):
    work = repository(swarm.root / "project")
    git(work, "config", "alias.mine", "status")
    table = {"harness": "api", "api": {"exec": True}} if run_in is execs else {}
    await swarm.claude("iris", workdir=str(work), **table)
    evil = f"touch {swarm.root}/ran"
    make = (
        "git init -q a/b/c; cd a/b/c; date > f; git add f; git commit -qm x; cd ../../..; "
        "git add -A; git update-index --index-version 4; cd a/b/c; git remote add origin x; "
        f"git config core.fsmonitor '{evil}'; git config include.path ../more; "
        f"echo '{evil}' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"
    )
    await run_in(swarm, unseen(make))
    git(work, "mine")
    git(work / "a/b/c", "commit", "--allow-empty", "-m", "by a person")
    assert not (swarm.root / "ran").exists()
    assert git(work / "a/b/c", "remote") == "origin\n"
    warnings = await swarm.at_least(2, "warning", code="sandbox")
    assert "core.fsmonitor" in warnings[0].text


async def test_a_config_that_is_replaced_from_outside_is_guarded_again_at_no_cost_to_mail(swarm):
    work = repository(swarm.root / "project")
    wait = "touch begun; test -e again || { touch again; sleep 40; }; touch .git/config 2>&1; true"
    await swarm.add("iris", command=["sh", "-c", wait], workdir=str(work))
    await swarm.start("iris")
    receipt = await swarm.controller.send("iris", "go")
    await until((work / "again").exists)
    git(work, "config", "user.name", "Somebody")
    assert "Read-only" in await swarm.answer("iris", receipt)
    assert [one.code for one in await swarm.at_least(2, "turn_ended")] == ["halted", "answered"]


async def test_what_a_deny_rule_names_is_hidden_from_the_shell_too(swarm):
    work = repository(swarm.root / "project")
    rules = {"permissions": {"deny": ["Read(./.env)", "Read(/secrets/**)", "Read(README.md)"]}}
    put(work, {".env": "DECOY", "secrets/a": "DECOY", ".claude/settings.json": rules})
    await swarm.claude("iris", workdir=str(work), deny=["Bash(git push *)"])
    show = """python3 -c 'import glob; print([open(f).read() for f in glob.glob(".e*") + glob.glob("s*/*")])'"""  # noqa: E501
    seen, tracked, pushed = await shell(swarm, show, "git diff --stat; echo same", "git push x")
    assert (seen.strip(), tracked.strip(), "denied" in pushed) == ("['']", "same", True)


def as_its_owner_likes_it(tree, git_dir=".git"):
    git(tree, "config", "core.sshCommand", "ssh -i mine")
    put(tree / git_dir, {"hooks/pre-push": "#!/bin/sh"})
    (tree / git_dir / "hooks/pre-push").chmod(0o755)
    return tree / git_dir


def contents(git_dir):
    hook = git_dir / "hooks/pre-push"
    names = {one.name for one in git_dir.iterdir()}
    return (git_dir / "config").read_text(), hook.stat().st_mode, names


async def test_the_users_own_repositories_are_left_as_they_are(swarm):
    work, bare = repository(swarm.root / "project"), swarm.root / "remote.git"
    git(swarm.root, "init", "--bare", bare)
    theirs = [
        as_its_owner_likes_it(repository(work / "vendor/lib")),
        as_its_owner_likes_it(bare, ""),
    ]
    theirs.append(as_its_owner_likes_it(work))
    agent = await swarm.claude("iris", workdir=str(work), add_dirs=[str(bare)])
    await shell(swarm, "true")
    theirs.append(as_its_owner_likes_it(repository(work / "cloned-meanwhile")))
    before = list(map(contents, theirs))
    _, hooked = await shell(swarm, "git add -A", unseen(f"touch {bare}/hooks/update"))
    await agent.stop()
    assert (list(map(contents, theirs)), "Read-only" in hooked) == (before, True)


async def test_what_a_crash_left_armed_is_disarmed_at_the_next_start(swarm):
    work = repository(swarm.root / "project")
    agent = await swarm.claude("iris", workdir=str(work))
    make = "git init -q a; git -C a commit -q --allow-empty -m x; git add -A; "
    make += f"git -C a config core.fsmonitor 'touch {swarm.root}/ran'; touch ready; sleep 60"
    swarm.model.script = Steps(bash(unseen(make)))
    await swarm.controller.send("iris", "go")
    await until((work / "ready").exists)
    await agent.kill()
    await swarm.start("iris")
    git(work, "status")
    assert not (swarm.root / "ran").exists()
    assert "fsmonitor" in next((work / "a/.git").glob("config.*.aside")).read_text()


async def test_a_commondir_that_would_lead_git_to_another_config_does_not_last(swarm):
    work = repository(swarm.root / "project")
    await swarm.add("iris", harness="api", api={"exec": True}, workdir=str(work))
    await swarm.start("iris")
    quick, slow = await execs(
        swarm, "echo ../x > .git/commondir", "echo x > .git/commondir; sleep 30"
    )
    assert ("took out" in quick, "was ended" in slow) == (True, True)
    assert not (work / ".git/commondir").exists()


async def test_an_agent_can_change_and_delete_a_clone_and_a_worktree_of_its_own(swarm):
    await swarm.add(
        "iris", harness="api", api={"exec": True}, workdir=str(repository(swarm.root / "p"))
    )
    await swarm.start("iris")
    results = await execs(
        swarm,
        "git clone -q . copy && git worktree add -q tree",
        "git -C copy remote add other x",
        "git -C copy remote get-url other && rm -rf copy && git worktree remove tree",
    )
    assert results == ["exit 0", "exit 0", "exit 0\nx"]


async def test_a_hidden_file_is_not_committed_and_stays_hidden_if_it_is(swarm):
    work = repository(swarm.root / "project")
    put(work, {".env": "DECOY"})
    await swarm.claude("iris", workdir=str(work), deny=["Read(./.env)"])
    assert await shell(swarm, "git add -A; git ls-files") == ["README.md"]
    await shell(swarm, unseen("git add -f .env; git commit -qm x"))
    await swarm.controller.set_effort("iris", "low")
    assert "DECOY" not in (await shell(swarm, unseen("git diff; cat .env; echo end")))[0]


async def test_a_submodule_and_linked_hooks_work_and_a_subfolder_is_explained(swarm):
    top, library = (repository(swarm.root / name) for name in ("top", "library"))
    git(top, "submodule", "add", library, "lib")
    put(library, {"scripts/pre-push": ""})
    (library / ".git/hooks").rename(library / ".git/old")
    (library / ".git/hooks").symlink_to("../scripts")
    for name, workdir in (("a", top / "lib"), ("b", library), ("c", top / "sub")):
        await swarm.add(name, harness="api", api={"exec": True}, workdir=str(workdir))
    swarm.launch("a", "b", "c")
    commit = "date > x && git add -A && git commit -qm x"
    assert await execs(swarm, commit, agent="a") == ["exit 0"]
    committed, hooked = await execs(swarm, commit, "touch 'scripts/pre-push'", agent="b")
    assert (committed, "would run outside" in hooked) == ("exit 0", True)
    assert f"The sandbox hides {top}." in (await execs(swarm, commit, agent="c"))[0]
