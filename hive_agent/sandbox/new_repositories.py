"""Takes what would run a program out of a repository that was made after the sandbox was.

A mount can guard only what exists. An agent can `git init` a folder and give it hooks, and once it
has staged that folder, even `git status` in the project would run its `core.fsmonitor`.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hive_agent.sandbox import repositories
from hive_agent.sandbox.git import git
from hive_agent.sandbox.links import follow
from hive_agent.sandbox.policy import Access, Policy

_RUNS_NOTHING = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks"
    r"|precomposeunicode|autocrlf|eol|sparsecheckout\w*)|(user|branch|extensions|init|pull|push)\..*"
    r"|remote\..*\.(url|fetch|promisor|partialclonefilter|tagopt)|submodule\.(.*\.)?(url|active)",
    re.DOTALL,
)


def disarm(policy: Policy, folder: Path) -> Iterator[str]:
    """Yields what it has taken out. What the policy guards is the operator's, and is left."""
    if all(os.path.lexists(folder / name) for name in ("HEAD", "refs")):  # Git may take it for one.
        yield from _disarm(policy, folder)
    for tree in repositories.checkouts(folder):
        yield from _disarm(policy, follow(repositories.git_dir_of(tree)).real)


def _disarm(policy: Policy, git_dir: Path) -> Iterator[str]:
    common = follow(git_dir / repositories.read(git_dir / "commondir").strip().replace("\0", ""))
    configs = (git_dir / "config.worktree", common.real / "config")
    hooks = common.real / "hooks"
    for path in (*configs, hooks, *([] if hooks.is_symlink() else repositories.entries(hooks))):
        with suppress(OSError):
            if policy.access(path) is not Access.WRITE or path.suffix == ".sample":
                continue
            if path.is_symlink():
                path.unlink()
                yield f"the link {path}"
            elif path in configs and path.is_file():
                yield from _unset(policy, path)
            elif path.is_file() and path.stat().st_mode & 0o111:
                path.chmod(0o600)
                yield f"the right to run {path}"


def _unset(policy: Policy, config: Path) -> Iterator[str]:
    for entry in git("config", "--file", config, "--list", "-z").split("\0")[:-1]:
        key, _, value = entry.partition("\n")
        stays_inside = policy.access(follow(config.parent / value).real) is Access.WRITE
        if not (_RUNS_NOTHING.fullmatch(key) or (key == "core.worktree" and stays_inside)):
            git("config", "--file", config, "--unset-all", "--", key)
            yield f"{key} = {value[:200]} from {config}"
