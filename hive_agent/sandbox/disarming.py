"""After a turn, takes what would run a program out of the repositories that no mount guarded.

A mount can guard only what exists. An agent can `git init` a folder and give it hooks, and once it
has staged that folder, even `git status` in the project would run its `core.fsmonitor`.

Only what has changed during the turn is taken for the agent's, and nothing is lost: a config is
copied first, and a hook only loses its right to run.
"""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from hive_agent.sandbox import git, repositories
from hive_agent.sandbox.links import follow
from hive_agent.sandbox.policy import Access, Policy

_RUNS_NOTHING = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks"
    r"|precomposeunicode|autocrlf|eol|sparsecheckout\w*|quotepath|untrackedcache)"
    r"|(user|branch|extensions|pull|push|fetch|commit|tag|color|advice|rebase|receive|index)\..*"
    r"|remote\..*\.(url|pushurl|fetch|push|promisor|partialclonefilter|tagopt|mirror|prune)"
    r"|submodule\.(.*\.)?(url|active)|init\.defaultbranch|gc\.auto|lfs\.repositoryformatversion",
    re.DOTALL,
)


@dataclass
class Disarming:
    policy: Policy
    since_ns: int
    until_ns: int
    made: list[Path] = field(default_factory=list)
    """The checkouts that the agent has made."""

    def run(self) -> Iterator[str]:
        """Yields what it has taken out."""
        for path in self.policy.absent:
            if path.name == "commondir" and os.path.lexists(path):  # Git never makes one there.
                yield from self._set_aside(path)
            elif self._is_the_agents(path):
                yield from self._disarm_file(path, is_config=True)
        for folder in self.policy.folders:
            if repositories.is_bare(folder):  # Git takes it for that if its `.git` is spoilt.
                yield from self._disarm(folder)
            for tree in repositories.checkouts(folder):
                git_dir = repositories.git_dir_of(tree)
                birth = tree / ".git" if (tree / ".git").is_file() else git_dir / "config"
                self.made += [tree] * self._is_the_agents(birth)
                yield from self._disarm(git_dir)

    def _disarm(self, git_dir: Path) -> Iterator[str]:
        common = follow(git_dir / repositories.read(git_dir / "commondir").strip()).real
        for config in filter(self._is_the_agents, (git_dir / "config.worktree", common / "config")):
            yield from self._disarm_file(config, is_config=True)
        hooks = common / "hooks"
        for hook in [hooks] if hooks.is_symlink() else repositories.entries(hooks):
            if hook.suffix not in (".sample", ".aside") and self._is_the_agents(hook):
                yield from self._disarm_file(hook, is_config=False)

    def _is_the_agents(self, path: Path) -> bool:
        with suppress(OSError):
            changed = self.since_ns <= path.lstat().st_ctime_ns <= self.until_ns
            return changed and self.policy.access(path) is Access.WRITE
        return False

    def _disarm_file(self, path: Path, *, is_config: bool) -> Iterator[str]:
        with suppress(OSError):
            if path.is_symlink():
                yield from self._set_aside(path)
            elif is_config:
                yield from self._unset(path)
            elif path.is_file() and (mode := path.stat().st_mode) & 0o111:
                path.chmod(mode & 0o666)
                yield f"the right to run {path}"

    def _unset(self, config: Path) -> Iterator[str]:
        def is_harmless(key: str, value: str) -> bool:
            if key == "core.worktree":
                return self.policy.access(follow(config.parent / value).real) is Access.WRITE
            return bool(_RUNS_NOTHING.fullmatch(key))

        settings = git.settings(config)
        if keys := [key for key, value in settings if not is_harmless(key, value)]:
            copy = _aside(config)
            shutil.copy(config, copy)
            for key in dict.fromkeys(keys[:20]):
                git.git("config", "--file", config, "--unset-all", "--", key)
            if not all(is_harmless(*one) for one in git.settings(config)):
                config.unlink()  # There were too many, or git's lock was taken.
            yield f"{', '.join(keys[:8])[:300]} from {config}, of which {copy.name} is a copy"

    def _set_aside(self, path: Path) -> Iterator[str]:
        with suppress(OSError):
            yield f"{path}, which is now {path.rename(_aside(path)).name}"


def _aside(path: Path) -> Path:
    return path.with_name(f"{path.name}.{secrets.token_hex(4)}.aside")
