"""The clone in which this agent works on a task, and the repositories that it borrows from.

tasks/clone                       the working directory; once it is made, only a sandbox enters
tasks/repositories/<project>.git  the project's history
tasks/repositories/work           the task's earlier work
tasks/repositories/pristine       the clone's `.git` as it was made, for `snapshot.py`
"""

import io
import json
import shutil
import sys
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import anyio
from msgspec import structs

from hive_agent.core.spec import Spec
from hive_agent.mail.files import FOLDER as MAIL_FOLDER
from hive_agent.sandbox.policy import Needs
from hive_agent.sandbox.programs import Output, run_program
from hive_agent.sandbox.sandbox import Sandbox
from hive_agent.tasks import checking
from swarm_host.checks import Verdict
from swarm_host.git import rules, transfer
from swarm_host.git.program import GitFailed, find_git
from swarm_host.git.repository import Repository, remove_tree
from swarm_host.git.vetting import Unfit
from swarm_wire.client.link import Link
from swarm_wire.client.projects import read_tip
from swarm_wire.codec import Payload, decode
from swarm_wire.errors import BrokerAway, Undecodable
from swarm_wire.task_log import MAX_WORK_CHUNKS, Commit, Project, Work
from swarm_wire.task_work import CHUNK_BYTES

_SNAPSHOT = Path(rules.__file__).resolve().with_name("snapshot.py")
_SNAPSHOT_SECONDS = 600
_MAX_BUNDLE_BYTES = MAX_WORK_CHUNKS * CHUNK_BYTES
# A person's own git would be told of these by a global file, which a clone does not have.
_NEVER_WANTED = ("__pycache__", ".pytest_cache", ".DS_Store", "node_modules", ".venv", MAIL_FOLDER)


class Snapshot(Payload, frozen=True):
    tree: Commit
    is_empty: bool
    commit: Commit | None
    """None if it is empty, or has the tree that was known."""
    problems: list[str]


@dataclass
class Clone:
    """For one assignment."""

    spec: Spec
    link: Link
    own_sandbox: Sandbox
    name: str
    project: Project

    def __post_init__(self) -> None:
        spec = self.spec
        # The runtime's own programs run the project's code, whatever tools the agent was given.
        config = structs.replace(spec.config, sandbox=spec.config.sandbox or self.project.sandbox)
        self._sandbox = self.own_sandbox.with_spec(replace(spec, config=config))
        self._pristine = spec.repositories / "pristine"
        self._history = Repository(spec.repositories / f"{self.name}.git")
        self._work = Repository(spec.repositories / "work")

    def check_the_hive(self) -> None:
        """Raises `SwarmError`."""
        self._sandbox.check()
        if not find_git():
            raise GitFailed("git is not installed", "install git 2.38 or newer")

    async def fetch(self) -> str:
        """Returns the commit that a task starts from."""
        if (tip := await read_tip(self.link, self.name)) is None:
            raise BrokerAway(f"the broker has no history of {self.name}")
        await remove(self.spec)
        await transfer.get_history(self.link, self.name, tip, Repository.at(self._history.path))
        await self._history.tidy()
        Repository.at(self._work.path, borrowing=self._history)
        return tip.commit

    async def fetch_work(self, work: Work) -> None:
        await transfer.get_work(self.link, self.name, work, self._work)

    async def rebased(self, work: Work, tip: str) -> tuple[str, list[str]]:
        """One commit on top of `tip`, and the files in which it has conflicts."""
        if work.start == tip:
            return work.commit, []
        merge = await self._work.replay(work, tip)
        return await self._work.commit(merge.tree, [tip], "Earlier work"), merge.conflicts

    async def diff(self, work: Work, max_bytes: int) -> tuple[str, bool]:
        """With whether it was cut."""
        return await self._work.diff(work.commit, max_bytes)

    async def check_out(self, commit: str) -> None:
        await self._work.clone(commit, self.spec.workdir, "task")
        await remove_tree(self._pristine)
        git_dir = self.spec.workdir / ".git"
        (git_dir / "info").mkdir()
        (git_dir / "info/exclude").write_text("".join(f"{name}\n" for name in _NEVER_WANTED))
        shutil.copytree(git_dir, self._pristine)
        (self._pristine / rules.BASELINE).write_text("{}")

    async def set_up(self) -> Verdict:
        """What `setup` leaves behind is no part of the work, unless the worker changes it."""
        if not self.project.setup:
            return Verdict()
        verdict = await checking.set_up(self._sandbox, self.spec.workdir, self.project)
        (self._pristine / rules.BASELINE).write_bytes(await self._run_snapshot())
        return verdict

    async def check(self) -> Verdict:
        return await checking.check(self._sandbox, self.spec.workdir, self.project)

    async def snapshot(
        self, start: str, known_tree: str, *, goes_on: bool
    ) -> tuple[Snapshot, io.BytesIO]:
        """With its bundle. Raises `Unfit`."""
        written = await self._run_snapshot(start=start, known_tree=known_tree, goes_on=goes_on)
        bundle = io.BytesIO(written)
        try:
            return decode(bundle.readline(), Snapshot), bundle
        except Undecodable as error:
            raise Unfit(f"it could not be committed: {error}") from None

    def last_commit_at(self) -> int:
        """Changes when the worker commits."""
        try:
            return (self.spec.workdir / ".git/logs/HEAD").lstat().st_mtime_ns
        except OSError:
            return 0

    async def _run_snapshot(self, **job: object) -> bytes:
        asked = json.dumps(job | {"git_dir": str(self._pristine)})
        python = str(Path(sys.executable).resolve())
        self._sandbox.check()
        launch = await self._sandbox.prepare(
            [python, "-EsS", str(_SNAPSHOT), asked], Needs(read=[_SNAPSHOT.parent]), model=False
        )
        out, complaint = Output(head_bytes=_MAX_BUNDLE_BYTES), Output(tail_bytes=2000)
        code = None
        with anyio.move_on_after(_SNAPSHOT_SECONDS):
            code = await run_program(launch, self.spec.workdir, out, complaint)
        if out.left_out:
            raise Unfit(f"packed, it is larger than {_MAX_BUNDLE_BYTES // 2**20} MiB")
        if code != 0:
            raise Unfit(f"it could not be committed: {complaint.text().strip() or 'git hung'}")
        return bytes(out.kept)


async def remove(spec: Spec) -> None:
    """All but the history."""
    for folder in (spec.workdir, spec.repositories / "pristine", spec.repositories / "work"):
        await remove_tree(folder)
    for cut_short in spec.tmp.glob(f"{rules.SCRATCH}*"):
        with suppress(RecursionError):
            shutil.rmtree(cut_short, ignore_errors=True)


async def remove_histories(spec: Spec, *, but: Container[str]) -> None:
    for folder in spec.repositories.glob("*.git"):
        if folder.stem not in but:
            await remove_tree(folder)
