"""`[projects.NAME]`: a repository and who works on it. Each docstring is an entry in the manual."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated

from msgspec import Meta

from swarm_host.config.table import PathText, Table, matching, no_nul
from swarm_host.layout import SwarmDir
from swarm_wire.errors import InvalidInput
from swarm_wire.hosts import parse_rule
from swarm_wire.names import parse_name
from swarm_wire.task_log import Project

MAX_PROJECTS = 100
DEFAULT_BRANCH = "swarm"

# The rules of `git check-ref-format --branch`.
_NO_BRANCH = re.compile(
    r"^[-./]|[\x00-\x20\x7f~^:?*\[\\]|\.\.|//|/\.|@\{|\.lock(/|$)|[./]$|^(@|HEAD|)$"
)
# As git tells them: a colon before any slash.
_URL = re.compile(r"[^/]+:")


def parse_branch(text: str) -> str:
    name = text.strip().removeprefix("refs/heads/")
    if _NO_BRANCH.search(name) or len(name) > 200:
        raise InvalidInput(f"{text[:80]!r} cannot be the name of a branch")
    return name


def is_url(repo: str) -> bool:
    return bool(_URL.match(repo))


def _term(text: str) -> str:
    term = text.strip()
    return f"@{parse_name(term[1:], 'tag')}" if term.startswith("@") else parse_name(term)


_Branch = Annotated[str, parse_branch]
_Line = Annotated[str, Meta(max_length=8000), no_nul, str.strip]
_Agents = list[Annotated[str, _term]]


class ProjectConfig(Table, frozen=True):
    repo: Annotated[str, matching(r"[^-\x00-\x1f][^\x00-\x1f]*", "a path or a git URL")]
    """A path or a git URL. Only `up` or `serve` reaches it, with your own git credentials."""
    check: _Line = ""
    """A line for the shell, which must exit with 0 on each commit that lands."""
    setup: _Line = ""
    """A line for the shell, run in each new clone before the worker's turn or the check."""
    base: _Branch | None = None
    """The branch that `branch` follows. By default, the one that the repository had checked out
    when it was first read."""
    branch: _Branch = DEFAULT_BRANCH
    """Where work lands."""
    workers: _Agents | None = None
    """Names and `@tags`. By default, every agent but the reviewers."""
    reviewers: _Agents = []
    """With any, one of them must approve each task."""
    leads: _Agents = []
    """Others who may add tasks. Workers and reviewers always may."""
    approve: bool = False
    """Whether you approve each task too."""
    check_seconds: Annotated[float, Meta(ge=1, le=24 * 3600)] = 1800
    """The time limit of `check`, and that of `setup`."""
    max_checks: Annotated[int, Meta(ge=1, le=64)] = 8
    """How many tasks are checked at once as they land, each on top of those before it."""
    allow_hosts: Annotated[list[Annotated[str, parse_rule]], Meta(max_length=1000)] = []
    """What `setup` and `check` may reach, such as `pypi.org`."""
    read_dirs: list[PathText] = []
    """More folders that they may read as a task lands. On a worker they have the worker's."""
    sandbox: bool = True
    """If false, they run as the user as a task lands, and on each worker that has no sandbox."""

    @property
    def members(self) -> list[str]:
        """As they are named."""
        return [*(self.workers or ()), *self.reviewers, *self.leads]

    def location(self, swarm: SwarmDir) -> str:
        return self.repo if is_url(self.repo) else str(swarm.resolve(self.repo))

    def for_members(self, tags: Mapping[str, Iterable[str]]) -> Project:
        """`tags` are those of each agent. A name that is no agent's stands for nobody."""

        def named(terms: Iterable[str]) -> frozenset[str]:
            wanted = set(terms)
            return frozenset(
                agent
                for agent, own in tags.items()
                if wanted and not wanted.isdisjoint([agent, "@all", *(f"@{tag}" for tag in own)])
            )

        reviewers = named(self.reviewers)
        workers = named(["@all"]) - reviewers if self.workers is None else named(self.workers)
        return Project(
            self.branch, workers, reviewers, named(self.leads), self.approve,
            self.check, self.setup, self.check_seconds, tuple(self.allow_hosts), self.sandbox,
            needs_review=bool(self.reviewers),
        )  # fmt: skip
