"""Finds the git repositories in a folder, and those parts of each that make git run a program."""

import hashlib
import os
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from hive_agent.sandbox import git
from hive_agent.sandbox.links import follow, within
from swarm_host.files import read_text
from swarm_wire.errors import SwarmError

_MAX_FILE_BYTES = 2**20
_MAX_REPOSITORIES = 200
_MAX_ENTRIES = 20_000


@dataclass
class Parts:
    read_only: list[Path] = field(default_factory=list)
    empty_folders: list[Path] = field(default_factory=list)
    """Those of `read_only` that must be made if they are missing, since a mount needs them."""
    absent: list[Path] = field(default_factory=list)
    """What git would read if it were there. To make it first would change what git does."""


def checkouts(folder: Path) -> Iterator[Path]:
    """The folder, those just below it, and those that their indexes name, if each is a repository.

    An index is read only once its checkout has been yielded.
    """
    found = [folder, *filter(_is_a_repository, entries(folder))]
    for tree in islice(found, _MAX_REPOSITORIES):
        if _is_a_repository(tree) and tree == follow(tree).real:
            yield tree
            nested = (tree / name for name in git.nested_repositories(git_dir_of(tree)))
            found += [one for one in nested if one not in found]


def git_dir_of(tree: Path) -> Path:
    dot_git = tree / ".git"
    if not os.path.lexists(dot_git) and is_bare(tree):
        return tree
    named = re.match(r"gitdir: ([^\0\n]+)", read(dot_git)) if dot_git.is_file() else None
    return follow(tree / named[1] if named else dot_git).real


def is_bare(folder: Path) -> bool:
    return all(os.path.lexists(f"{folder}/{name}") for name in ("HEAD", "refs", "objects"))


def kept_elsewhere(tree: Path) -> Path | None:
    """The git files of a worktree or a submodule.

    An agent may have written the file that points there. So they must point back.
    """
    own = git_dir_of(tree)
    if within(own, tree):
        return None
    if own.parent.name == "worktrees":
        return own.parents[1] if _checkout_of_worktree(own) == tree else None
    return own if _checkout_of_module(own) == tree else None


def parts_in(folder: Path, agents_own: Container[Path]) -> Parts:
    """Of its `checkouts` and their submodules, but for those that the agent has made."""
    parts = Parts()
    for tree in (one for one in checkouts(folder) if one not in agents_own):
        git_dir = git_dir_of(tree)
        parts.read_only += [tree / ".git"] * (tree / ".git").is_file()
        common = git_dir.parents[1] if git_dir.parent.name == "worktrees" else git_dir
        _add(parts, common, tree, agents_own)
    return parts


def not_in_git(path: Path, tree: Path) -> list[Path]:
    """Of a file or a folder, what the repository's history would not give away in any case."""
    tracked = git.tracked(git_dir_of(tree), path.relative_to(tree))
    if not tracked:
        return [path]
    files = filter(Path.is_file, islice(path.rglob("*"), _MAX_ENTRIES)) if path.is_dir() else [path]
    return [one for one in files if not _has_id(one, tracked.get(str(one.relative_to(tree)), ""))]


def is_tracked(path: Path, tree: Path) -> bool:
    return bool(git.tracked(git_dir_of(tree), path.relative_to(tree)))


def entries(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(islice(folder.iterdir(), _MAX_ENTRIES))
    return []


def read(path: Path) -> str:
    with suppress(OSError, SwarmError):
        return read_text(path, _MAX_FILE_BYTES).replace("\0", "")
    return ""


def _add(parts: Parts, git_dir: Path, tree: Path, agents_own: Container[Path]) -> None:
    settings = git.settings(git_dir / "config", includes=True)
    hooks = [git_dir / "hooks", *_named(settings, r"core\.hookspath", tree)]
    configs = [git_dir / "config", *_named(settings, r"include(if\..*)?\.path", git_dir)]
    worktrees = entries(git_dir / "worktrees")
    worktrees = [one for one in worktrees if _checkout_of_worktree(one) not in agents_own]
    if "extensions.worktreeconfig" in dict(settings):
        configs += (one / "config.worktree" for one in (git_dir, *worktrees))
    parts.empty_folders += hooks
    parts.read_only += [*hooks, *configs]
    parts.read_only += (one for folder in hooks for one in entries(folder) if one.is_symlink())
    parts.read_only += (one / name for one in worktrees for name in ("commondir", "gitdir"))
    # With a `commondir`, git reads the config and the hooks of the folder that it names.
    parts.absent += (one for one in (git_dir / "commondir", *configs) if not os.path.lexists(one))
    for module in _modules(git_dir / "modules"):
        if (checkout := _checkout_of_module(module) or module) not in agents_own:
            parts.read_only.append(checkout / ".git")
            _add(parts, module, checkout, agents_own)


def _named(settings: Sequence[tuple[str, str]], key: str, start: Path) -> list[Path]:
    return [start / one for name, one in settings if re.fullmatch(key, name) and one[:1] not in "~"]


def _is_a_repository(folder: Path) -> bool:
    return os.path.lexists(f"{folder}/.git") or (folder.name != ".git" and is_bare(folder))


def _modules(folder: Path) -> Iterator[Path]:
    for entry in (one for one in entries(folder) if one.is_dir() and not one.is_symlink()):
        yield from [entry] if (entry / "HEAD").exists() else _modules(entry)


def _checkout_of_worktree(git_dir: Path) -> Path:
    return follow((git_dir / read(git_dir / "gitdir").strip()).parent).real


def _checkout_of_module(git_dir: Path) -> Path | None:
    named = dict(git.settings(git_dir / "config")).get("core.worktree")
    return follow(git_dir / named).real if named else None


def _has_id(file: Path, blob_id: str) -> bool:
    with suppress(OSError):
        if blob_id and file.stat().st_size <= _MAX_FILE_BYTES:
            content = file.read_bytes()
            digest = hashlib.new("sha1" if len(blob_id) == 40 else "sha256")
            digest.update(b"blob %d\0%b" % (len(content), content))
            return digest.hexdigest() == blob_id
    return False
