"""Kills and freezes workers, a reviewer, the lander and the broker at seeded moments, while tasks
flow and the user commits."""

import asyncio
import itertools
import os
import random
import subprocess
import time
from collections import Counter
from signal import SIGCONT, SIGSTOP

from tests.support.programs import PATIENCE_SECONDS, until

SECONDS = float(os.environ.get("CHAOS_SECONDS", 8))
SEED = int(os.environ.get("CHAOS_SEED", 1))
AGENTS = ("w1", "w2", "w3", "rev")
MOST_OPEN = 6
# Until another takes a worker's task, or the lander's lease has run out. Only a long run has time.
LONG_ABSENCE_SECONDS = {"w1": 45, "w2": 45, "lander": 17}

CHECK = "test ! -e bug && ! cat *.seat 2>/dev/null | sort | uniq -d | grep ."
OWN_FILE = "echo $HIVE_TASK >$HIVE_TASK.txt"
# Tasks come in pairs, which share `{n}`. Each of these can cost a task one round.
MISHAPS = {
    "fails at first": 'if [ -z "$CAUSE" ]; then touch bug; else rm -f bug; fi',
    "conflicts": "echo $HIVE_TASK >{n}.desk",
    "fails with its twin": (
        "rm -f $HIVE_TASK.seat; grep -qsx {n} *.seat || echo {n} >$HIVE_TASK.seat"
    ),
}


class Victims:
    def __init__(self, shop):
        self._shop, self._rig = shop, shop.rig
        self._programs = shop.agents | {"lander": shop.start_lander(), "broker": shop.rig.broker}
        self.blows = Counter()

    async def torment_until(self, end):
        await asyncio.gather(*(self._torment(name, end) for name in self._programs))

    async def revive(self):
        """One that was started while the broker was away may have given up."""
        for name, program in self._programs.items():
            if not program.running:
                await self._start(name)

    async def _torment(self, name, end):
        dice = random.Random(f"{SEED}{name}")
        calm = min(SECONDS * 0.7, 30 if name == "broker" else 20)
        while time.monotonic() + (pause := dice.uniform(0.5, calm)) < end:
            await asyncio.sleep(pause)
            program, kills = self._programs[name], dice.random() < 0.6
            absence = dice.uniform(0, 0.5 if kills else 2)
            if dice.random() < 0.08:
                absence = min(LONG_ABSENCE_SECONDS.get(name, absence), SECONDS / 4)
            self.blows["kills" if kills else "freezes"] += 1
            try:
                await program.kill() if kills else program.signal(SIGSTOP)
                await asyncio.sleep(min(absence, end - time.monotonic()))
            finally:
                program.signal(SIGCONT)
            if not program.running:
                await self._start(name)

    async def _start(self, name):
        if name == "broker":
            await self._rig.start_broker()
            self._programs[name] = self._rig.broker
        elif name == "lander":
            self._programs[name] = self._shop.start_lander()
        else:
            self._programs[name] = self._rig.launch(name)


class User:
    def __init__(self, shop):
        self._shop = shop
        self.most_rounds, self.commits = {}, []

    async def add_tasks_until(self, end):
        dice = random.Random(f"{SEED}tasks")
        for pair in itertools.count():
            while time.monotonic() < end and len(await self.open_tasks()) > MOST_OPEN - 2:
                await asyncio.sleep(0.1)
            if time.monotonic() >= end:
                return
            mishap = dice.choice([None, None, *MISHAPS])
            script = [f"sleep {dice.uniform(0, 0.3):.2f}", MISHAPS.get(mishap, ":").format(n=pair)]
            for twin in "ab":
                await self.add(f"t{pair}{twin}", *script, mishap=mishap)

    async def add(self, task, *script, mishap=None):
        """Under one id until it is known to be stored."""
        await until(lambda: self._shop.add(OWN_FILE, *script, title=mishap or "plain", id=task))
        self.most_rounds[task] = 1 if mishap else 0

    async def commit_until(self, end):
        dice, repo = random.Random(f"{SEED}user"), self._shop.repo
        while time.monotonic() + (pause := dice.uniform(0.5, 6)) < end:
            await asyncio.sleep(pause)
            if dice.random() < 0.2 and repo.landed():
                repo.git("merge", "--no-edit", "swarm")
            self.commits.append(repo.commit({f"user-{len(self.commits)}": "Mine.\n"}))

    async def open_tasks(self):
        """It retries those whose holders have died too often. No other may need a person."""

        async def look():
            found = [one for one in await self._shop.tasks.list() if one.state != "landed"]
            for one in found:
                if one.state == "blocked" and "in a row have died" in one.reason:
                    await self._shop.tasks.retry(one.id)
                else:
                    assert one.state not in ("blocked", "failed"), await story(self._shop, one)
            return [found]

        return (await until(look))[0]


async def story(shop, *statuses):
    lines = []
    for status in statuses:
        events = await until(lambda status=status: shop.history(status.id))
        lines += [str(status), *(f"{e.at:%X} {e.by} {e.what} {e.text} {e.detail}" for e in events)]
    return "\n".join(lines)


async def all_land(shop, user, victims):
    """It is patient for as long as they go on landing."""
    left, give_up = None, 0
    while waiting := await user.open_tasks():
        if len(waiting) != left:
            left, give_up = len(waiting), time.monotonic() + 2 * PATIENCE_SECONDS
        assert time.monotonic() < give_up, await story(shop, *waiting)
        await victims.revive()
        await asyncio.sleep(0.1)


def commits_that_fail_the_check(repo, folder):
    repo.git("worktree", "add", "--detach", folder)
    for commit in repo.git("rev-list", "swarm").split():
        repo.git("-C", folder, "checkout", "--detach", commit)
        if subprocess.run(["sh", "-c", CHECK], cwd=folder, check=False).returncode:
            yield commit


async def test_through_random_kills_and_freezes_each_task_lands_once_and_checked(shop, tmp_path):
    print(f"seed {SEED}, {SECONDS:g} s")
    await shop.open(*AGENTS, lander=False, reviewers="rev", check=CHECK)
    victims, user, repo = Victims(shop), User(shop), shop.repo
    end = time.monotonic() + SECONDS

    async with asyncio.TaskGroup() as group:
        for part in (victims.torment_until, user.add_tasks_until, user.commit_until):
            group.create_task(part(end))
    await user.add("last")  # So that the branch has to follow the user's last commit.
    await all_land(shop, user, victims)

    tasks = await until(shop.tasks.list)
    rounds = sum(one.rounds for one in tasks)
    print(
        f"{dict(victims.blows)}, {len(tasks)} tasks, {rounds} rounds, {len(user.commits)} commits"
    )
    assert sorted(one.id for one in tasks) == sorted(repo.landed()) == sorted(user.most_rounds)
    for one in tasks:
        trailer = repo.git("log", "-1", "--format=%(trailers:key=Task,valueonly)", one.commit)
        assert (trailer, repo.read(f"{one.id}.txt")) == (one.id, one.id)
    on_the_branch = set(repo.git("rev-list", "swarm").split())
    assert {*user.commits, *(one.commit for one in tasks)} <= on_the_branch
    assert {f"user-{number}" for number in range(len(user.commits))} <= set(repo.files())
    assert set(user.commits) <= set(repo.git("rev-list", "main").split())
    assert repo.git("status", "--porcelain") == ""
    assert list(commits_that_fail_the_check(repo, tmp_path / "checked")) == []
    blamed = [one for one in tasks if one.rounds > user.most_rounds[one.id]]
    assert not blamed, f"a fault has cost a round:\n{await story(shop, *blamed)}"
