"""The lander's copy of a project's repository. Only this reaches the repository itself."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from swarm_host.config.projects import DEFAULT_BRANCH, ProjectConfig, parse_branch
from swarm_host.files import write_text
from swarm_host.git import remote
from swarm_host.git.program import GitFailed
from swarm_host.git.repository import Repository
from swarm_host.layout import SwarmDir
from swarm_wire.errors import SwarmError

_LOOK_SECONDS = 120
_LFS = ("grep", "-lE", r"^[^#]*\sfilter=lfs(\s|$)")


class Heads(NamedTuple):
    base: str
    branch: str | None
    """None until something has landed."""


@dataclass
class Mirror:
    swarm: SwarmDir
    name: str
    config: ProjectConfig

    def __post_init__(self) -> None:
        self.location = self.config.location(self.swarm)
        self.repository = Repository.at(self.swarm.mirror(self.name))
        self.base_name = self.config.base or self._first_base()
        self._fit: set[str] = set()
        """Heads that it has, and has found fit."""

    async def look(self) -> Heads:
        """Fetches what is new. Raises `SwarmError` if the repository cannot be used."""
        refs = await self._list()
        if not self.base_name:
            self.base_name = self._checked_out(refs)
            write_text(self._base_record, self.base_name)
        names = [f"refs/heads/{one}" for one in (self.base_name, self.config.branch)]
        if names[0] not in refs:
            problem = f"the repository has no commit on a branch named {self.base_name}"
            raise SwarmError(problem, "make one, or name another `base`")
        if len(refs[names[0]]) != 40:
            raise SwarmError("the repository uses SHA-256, which is not supported")
        heads = Heads(refs[names[0]], refs.get(names[1]))
        if new := {name: refs[name] for name in names if refs.get(name) not in (None, *self._fit)}:
            await self._fetch(new)
        self._fit = set(filter(None, heads))
        return heads

    async def push(self, commit: str) -> None:
        """Raises `PushRefused`."""
        await remote.push(self.repository, self.location, commit, self.config.branch)
        self._fit.add(commit)

    async def _list(self) -> dict[str, str]:
        branches = filter(None, (self.base_name, self.config.branch))
        wanted = [f"refs/heads/{one}" for one in branches] if self.base_name else []
        try:
            listed = await self.repository.run(
                *("ls-remote", "--symref", "--", self.location, *wanted),
                variables=remote.as_the_user(),
                seconds=_LOOK_SECONDS,
            )
        except GitFailed as error:
            problem = f"the repository cannot be read: {remote.without_logins(error.problem)}"
            raise SwarmError(problem, "mend `repo`, or your access to it") from None
        pairs = [line.partition("\t")[::2] for line in listed.line.split("\n")]
        return {name: value for value, name in reversed(pairs)}

    def _checked_out(self, refs: dict[str, str]) -> str:
        head = refs.get("HEAD", "")
        if not head:
            raise SwarmError("the repository has no commit", "make one first")
        if not head.startswith("ref: refs/heads/"):
            raise SwarmError("the repository has no branch checked out", "name one with --base")
        name = parse_branch(head.removeprefix("ref: "))
        # After a first night, the user may well be looking at the branch on which work lands.
        usual = (one for one in ("main", "master") if f"refs/heads/{one}" in refs)
        return next(usual, name) if name == self.config.branch == DEFAULT_BRANCH else name

    async def _fetch(self, commits: dict[str, str]) -> None:
        """A branch may have moved on since, and then brings that commit along."""
        into = (f"+{name}:refs/fetched/{name.encode().hex()[:200]}" for name in commits)
        how = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        fetched = await self.repository.run(
            *("fetch", *how, "--no-auto-gc", "--", self.location, *into),
            variables=remote.as_the_user(),
            allowed=(0, 1, 128),
        )
        if "shallow" in fetched.complaint:
            raise SwarmError(
                "the repository is a shallow clone", "run `git fetch --unshallow` there"
            )
        if fetched.code:
            problem = f"the repository cannot be read: {remote.without_logins(fetched.complaint)}"
            raise SwarmError(problem, "mend that cause")
        for commit in set(commits.values()):
            await self._check_fit(commit)

    async def _check_fit(self, commit: str) -> None:
        """A clone would lack those files, and a check there would prove nothing."""
        modes = await self.repository.run("ls-tree", "-r", "--format=%(objectmode)", commit)
        if b"160000" in modes.out:
            mend = "use a repository that has its files itself"
            raise SwarmError("the repository has submodules, which are not supported", mend)
        pattern = ":(glob)**/.gitattributes"
        if (await self.repository.run(*_LFS, commit, "--", pattern, allowed=(0, 1))).out:
            mend = "use a repository that has its files itself"
            raise SwarmError("the repository uses Git LFS, which is not supported", mend)

    @property
    def _base_record(self) -> Path:
        return self.swarm.project(self.name) / "base"

    def _first_base(self) -> str:
        return self._base_record.read_text() if os.path.lexists(self._base_record) else ""
