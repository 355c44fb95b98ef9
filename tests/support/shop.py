"""A user's repository, with a swarm that works on it."""

import os
import subprocess
from pathlib import Path

from tests.support.programs import PATIENCE_SECONDS, until

TASK_WORKER = ["sh", str(Path(__file__).with_name("task_worker.sh"))]
_USER = {
    **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), "A User"),
    **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), "user@example.org"),
    "GIT_CONFIG_GLOBAL": os.devnull,
    "PATH": os.environ["PATH"],
}


class Repo:
    def __init__(self, path: Path):
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "--initial-branch", "main")

    def git(self, *arguments, stdin=None):
        command = ["git", "-C", self.path, *arguments]
        ran = subprocess.run(command, env=_USER, input=stdin, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.strip()

    def commit(self, files, message="By the user"):
        """None deletes a file."""
        for name, text in files.items():
            (path := self.path / name).parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(text)
        self.git("add", "--all", "--force", "--", *files)
        self.git("commit", "--message", message)
        return self.git("rev-parse", "HEAD")

    def files(self, commit="swarm"):
        return self.git("ls-tree", "-r", "--name-only", commit).splitlines()

    def read(self, name, commit="swarm"):
        return self.git("show", f"{commit}:{name}")

    def landed(self):
        """The id in each trailer on the branch, oldest first."""
        if not self.git("branch", "--list", "swarm"):
            return []
        return self.git(
            "log", "--reverse", "--format=%(trailers:key=Task,valueonly)", "swarm"
        ).split()

    def has(self, commit):
        return commit in self.git("rev-list", "swarm").split()


class Shop:
    """The project `shop`. Its agents run `task_worker.sh`, unless a test adds others."""

    def __init__(self, rig):
        self.rig = rig
        self.repo = Repo(rig.root / "shop")
        self.first = self.repo.commit({"README": "A shop.\n", ".gitignore": "*.log\n"})
        self.shared = rig.root / "shared"
        (self.shared / "turns").mkdir(parents=True)
        self.agents = {}

    @property
    def tasks(self):
        return self.rig.controller.tasks

    async def enrol(self, *names, **settings):
        shared = {"add_dirs": [str(self.shared)], "env": {"SHARED": str(self.shared)}}
        await self.rig.add(*names, command=TASK_WORKER, **shared, **settings)

    async def open(self, *names, lander=True, **project):
        """With those agents, or with one. The lander runs in this process."""
        await self.enrol(*(names := names or ["w1"]))
        await self.add_project(**project)
        if lander:
            self.http = await self.rig.serve()
        await self.start(*names)

    async def add_project(self, **project):
        added = await self.rig.members.add_project(
            "shop", self.repo.path, read_dirs=[str(self.shared)], **project
        )
        assert added.applied, added.not_applied

    async def start(self, *names):
        self.agents |= {name: self.rig.launch(name) for name in names}
        for name in names:
            await self.rig.shows(name, pid=self.agents[name].pid)

    def start_lander(self):
        """In a process of its own."""
        return self.rig.background("serve", "--http-port", "0")

    async def add(self, *script, title="Do it", review=(), **more):
        lines = [*(f"$ {line}" for line in script), *(f"? {line}" for line in review)]
        return (await self.tasks.add("shop", title, body="\n".join(lines), **more)).id

    async def status(self, task_id):
        return (await self.tasks.show(task_id)).status

    async def reaches(self, task_id, timeout=PATIENCE_SECONDS, **fields):
        status = None

        async def matching():
            nonlocal status
            status = await self.status(task_id)
            assert status.state != "failed" or fields.get("state") != "landed"
            return all(getattr(status, name) == value for name, value in fields.items())

        try:
            await until(matching, timeout)
        except AssertionError:
            story = [f"{e.by} {e.what} {e.text} {e.detail}" for e in await self.history(task_id)]
            raise AssertionError("\n".join([f"{status} never showed {fields}", *story])) from None
        return status

    async def lands(self, *task_ids):
        return [await self.reaches(one, state="landed") for one in task_ids]

    async def history(self, task_id, what=None):
        events = (await self.tasks.show(task_id)).history
        return [event for event in events if what in (None, event.what)]

    async def alerts(self, code):
        """Waits for some with that code, in any agent's status."""

        async def found():
            statuses = await self.rig.controller.status()
            return [alert for one in statuses for alert in one.alerts if alert.code == code]

        return await until(found)

    async def has_no_alerts(self):
        async def none():
            return not any(one.alerts for one in await self.rig.controller.status())

        await until(none)

    def turns(self):
        """Of each turn: the agent, its kind and the task in one line, and what it was given."""
        logs = sorted((self.shared / "turns").iterdir())
        return [tuple(log.read_text().split("\n", 1)) for log in logs]

    async def held(self, name):
        """Waits until a script has come to `hold NAME`."""
        await until((self.shared / f"at.{name}").exists)

    def release(self, name):
        (self.shared / f"go.{name}").touch()
