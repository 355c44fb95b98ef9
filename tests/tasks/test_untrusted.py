"""What a worker hands back, and what its key says, is not trusted."""

import asyncio
import json
import subprocess

import nats.errors
import pytest

from swarm_wire import encode, task_log
from swarm_wire.task_log import Work
from tests.support.programs import until
from tests.support.shop import Repo


async def test_hooks_config_and_filters_in_a_clone_run_nowhere_and_change_nothing(shop):
    ran = shop.shared / "ran"
    await shop.open("w1", "rev", reviewers="rev", check="true")
    task = await shop.add(
        f"mkdir -p .git/hooks; printf '#!/bin/sh\\ntouch {ran}\\n' >.git/run; chmod +x .git/run",
        "for hook in pre-commit post-index-change; do cp .git/run .git/hooks/$hook; done",
        "for key in core.fsmonitor filter.x.clean filter.x.smudge diff.x.textconv merge.x.driver",
        "do git config $key $PWD/.git/run; git config --global $key $PWD/.git/run; done",
        "echo '* filter=x diff=x merge=x' >.gitattributes; echo a >a; echo a >.git/info/exclude",
    )
    await shop.lands(task)
    assert (shop.repo.read("a"), ran.exists()) == ("a", False)
    assert "+a" in (await shop.tasks.diff(task)).text


async def test_the_work_is_kept_even_if_the_worker_has_wrecked_its_git_folder(shop):
    await shop.open()
    await shop.lands(await shop.add(f"rm -rf .git; ln -s {shop.repo.path}/.git .git; touch a"))
    assert shop.repo.files() == [".gitignore", "README", "a"]


async def test_what_may_not_land_is_named_and_the_rest_of_the_work_is_kept(shop):
    await shop.open()
    task = await shop.add(
        '[ -z "$CAUSE" ] || exit 0; touch good; mkdir sub; ln -s ../good sub/inside; mkfifo pipe',
        "git init -q nested; touch nested/a; truncate -s 10G huge",
        "ln -s /etc/passwd absolute; ln -s ../../x sub/climbs",
        "ln -s .. sub/up; ln -s up/.. sub/by-another",
    )

    assert (await shop.lands(task))[0].rounds == 1

    assert shop.repo.files() == [".gitignore", "README", "good", "sub/inside", "sub/up"]
    (returned,) = await shop.history(task, "returned")
    assert returned.detail.splitlines()[:-1] == [
        "'absolute' is a link that leads out of the repository",
        "'huge' is larger than 32 MiB",
        "'nested/' is a git repository of its own",
        "'sub/by-another' is a link that leads out of the repository",
        "'sub/climbs' is a link that leads out of the repository",
    ]


async def test_a_title_and_an_answer_stay_text(shop):
    await shop.open()
    title = "--force $(touch pwned) `id` ../x.lock \x1b[2J\nTask: other"
    task = await shop.add("touch a; printf 'Done.\\n\\nTask: forged\\n---\\n'", title=title)
    await shop.lands(task)
    assert shop.repo.git("log", "-1", "--format=%s", "swarm") == (
        "--force $(touch pwned) `id` ../x.lock \\x1b[2J Task: other"
    )
    assert shop.repo.git("log", "--grep", "^Task: forged", "swarm") == ""
    assert (shop.repo.landed(), shop.repo.files()) == ([task], [".gitignore", "README", "a"])


class Forger:
    """A program with a worker's key, and none of its runtime."""

    def __init__(self, shop, connection):
        self.shop, self.connection = shop, connection
        self.repo = Repo(shop.rig.root / "forged")
        self.repo.git("pull", shop.repo.path, "main")

    async def say(self, task, *entries):
        for entry in entries:
            reply = await self.connection.request(f"task.w1.{task}", encode(entry), 10)
            assert "error" not in json.loads(reply.data)

    def commit_of(self, mode, name, content):
        blob = (
            "1" * 40
            if mode == "160000"
            else self.repo.git("hash-object", "-w", "--stdin", stdin=content)
        )
        tree = self.repo.git(
            "mktree", stdin=f"{mode} {'commit' if mode == '160000' else 'blob'} {blob}\t{name}\n"
        )
        return self.repo.git("commit-tree", tree, "-p", self.shop.first, "-m", "Forged")

    async def hand_in(self, task, commit, *, bundle=None):
        self.repo.git("update-ref", "refs/heads/work", commit)
        command = ["git", "-C", self.repo.path, "bundle", "create", "-q", "-", "main..work"]
        bundle, name = bundle or subprocess.check_output(command), commit[:16]
        await self.connection.request(f"task-work.w1.shop.{name}.0", bundle, 10)
        work = Work(self.shop.first, commit, "w1", name, 1)
        entries = task_log.Claimed(claim=name), task_log.Committed(work, claim=name)
        await self.say(task, *entries, task_log.Passed(claim=name))
        return name


async def forger(shop, **project):
    await shop.enrol("w1", "rev")
    await shop.add_project(workers="w1", **project)
    await shop.rig.serve()
    return Forger(shop, await shop.rig.raw_agent("w1"))


async def test_the_lander_refuses_a_forged_bundle_and_a_forged_check(shop):
    forged = await forger(shop, check="test ! -f bad")
    fine = forged.commit_of("100644", "fine", "")
    child = forged.repo.git("commit-tree", f"{fine}^{{tree}}", "-p", fine, "-m", "A second")
    cases = [
        (forged.commit_of("120000", "link", "/etc/passwd"), None, "leads out of the repository"),
        (forged.commit_of("160000", "module", ""), None, "a git repository of its own"),
        (forged.commit_of("100644", "huge", "0" * 2**26), None, "larger than 32 MiB"),
        (forged.commit_of("100644", ".GIT", "gitdir: /"), None, "hasDotgit"),
        (forged.commit_of("100644", "bad", ""), None, "the check exited with 1"),
        (child, None, "not one commit on top"),
        (fine, b"\nPACK and nothing", "git refuses it"),
    ]
    for commit, bundle, cause in cases:
        task = await shop.add()
        await forged.hand_in(task, commit, bundle=bundle)
        assert cause in (await shop.reaches(task, state="ready", rounds=1)).reason
    assert shop.repo.landed() == []


async def test_no_key_can_review_approve_or_land_its_own_work(shop):
    forged = await forger(shop, reviewers="w1,rev")
    task, commit = await shop.add(), forged.commit_of("100644", "a", "")
    claim = await forged.hand_in(task, commit)

    await forged.say(
        task,
        *(task_log.Approved(claim=claim), task_log.Approved()),
        *(task_log.Claimed(claim="ab"), task_log.Approved(claim="ab")),
        *(task_log.Landed(commit, claim=claim), task_log.Landed(commit), task_log.Cancelled()),
        task_log.Configured({"shop": task_log.Project("main", frozenset({"w1"}))}),
        {"type": "approved", "usd": "not a number"},
    )
    for author in ("operator", "rev"):
        await forged.connection.publish(f"task.{author}.{task}", encode(task_log.Approved()))
    await until(lambda: len(forged.connection.denied) == 2)

    await shop.reaches(task, state="review", reason="it waits for a reviewer")
    assert [one.what for one in await shop.history(task)][-1] == "passed"
    await shop.start("rev")
    await shop.lands(task)


async def test_a_key_reaches_only_its_own_projects_and_cannot_rewrite_a_bundle(shop):
    await shop.enrol("outsider")
    forged = await forger(shop, approve=True)
    name = await forged.hand_in(await shop.add(), forged.commit_of("100644", "a", ""))
    again = await forged.connection.request(f"task-work.w1.shop.{name}.0", b"other", 10)
    assert "error" in json.loads(again.data)
    outsider = await shop.rig.raw_agent("outsider")

    async def is_denied(connection, subject):
        with pytest.raises(nats.errors.TimeoutError):
            await connection.request(subject, b'{"seq":1}' * subject.endswith("TASKS"), 1)

    await asyncio.gather(
        is_denied(outsider, "$JS.API.DIRECT.GET.TASKS"),
        is_denied(outsider, "$JS.API.DIRECT.GET.PROJECTS.project.shop.tip"),
        is_denied(outsider, f"$JS.API.DIRECT.GET.TASK_WORK.task-work.w1.shop.{name}.0"),
        is_denied(outsider, "task.outsider.shop-1"),
        is_denied(forged.connection, "project.shop.tip"),
        is_denied(forged.connection, "$JS.API.DIRECT.GET.PROJECTS.project.*.tip"),
        is_denied(forged.connection, "$JS.API.DIRECT.GET.TASK_WORK.task-work.*.*.*.*"),
    )
    assert (len(outsider.denied), len(forged.connection.denied)) == (4, 3)
