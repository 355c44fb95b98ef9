"""The parts of a git repository that make git run a program, and so would run it outside."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from hive_agent.sandbox import git
from hive_agent.sandbox.links import follow, within
from swarm_host.files import read_text
from swarm_wire.errors import SwarmError

_MAX_FILE_BYTES = 2**20
_MAX_REPOSITORIES = 200
_NAMES_A_PATH = re.compile(r'^\s*(hookspath|path)\s*=\s*"?([^"\n]+?)"?\s*$', re.I | re.M)


def main_of(worktree: Path, writable: Sequence[Path]) -> Path | None:
    """The `.git` of the repository that it is a worktree of, if that is outside `writable`.

    An agent may have written the file that points there. So that repository must point back.
    """
    own = _named_by(worktree / ".git")
    if own is None or any(within(own, folder) for folder in writable):
        return None
    back = own / read(own / "gitdir").strip()
    if own.parent.name == "worktrees" and Path(os.path.normpath(back)) == worktree / ".git":
        return own.parents[1]
    raise SwarmError(
        f"{worktree} keeps its git files in {own}, outside the sandbox",
        "name that folder in `add_dirs`, or work in a clone",
    )


def read_only_parts(folder: Path, writable: Sequence[Path]) -> list[Path]:
    """Of its `checkouts`, and of their submodules."""
    found: list[Path] = []
    for tree in checkouts(folder):
        git_dir = tree / ".git"
        if not git_dir.is_dir():
            found.append(git_dir)
            git_dir = _named_by(git_dir) or git_dir
            git_dir = git_dir.parents[1] if git_dir.parent.name == "worktrees" else git_dir
        if git_dir.is_dir() and any(within(git_dir, one) for one in writable):
            found += _parts_of(_no_link(git_dir), tree, writable)
    return found


def is_tracked(path: Path, tree: Path) -> bool:
    return git.tracks(git_dir_of(tree), path.relative_to(tree))


def git_dir_of(tree: Path) -> Path:
    return _named_by(tree / ".git") or tree / ".git"


def checkouts(folder: Path) -> Iterator[Path]:
    """The folder, those just below it, and those that their indexes name, if each has a `.git`.

    An index is read only once its checkout has been yielded.
    """
    found = [folder, *(one for one in entries(folder) if os.path.lexists(f"{one}/.git"))]
    for tree in islice(found, _MAX_REPOSITORIES):
        if os.path.lexists(tree / ".git") and tree == follow(tree).real:
            yield tree
            nested = (tree / name for name in git.nested_repositories(git_dir_of(tree)))
            found += [one for one in nested if one not in found]


def _parts_of(git_dir: Path, tree: Path, writable: Sequence[Path]) -> Iterator[Path]:
    config = read(git_dir / "config")
    # Only what exists can be made read-only. With a `commondir`, git reads another config.
    yield _made(git_dir / "hooks")
    yield _made(git_dir / "config", "")
    yield _made(git_dir / "commondir", ".\n")
    worktrees = [_no_link(one) for one in entries(_no_link(git_dir / "worktrees"))]
    if "worktreeconfig" in config.lower():
        yield from (_made(one / "config.worktree", "") for one in (git_dir, *worktrees))
    yield from (_no_link(one / name) for one in worktrees for name in ("commondir", "gitdir"))
    yield from (one for one in entries(git_dir / "hooks") if one.is_symlink())
    for key, value in _NAMES_A_PATH.findall(config):
        is_hooks = key.lower() == "hookspath"
        named = follow((tree if is_hooks else git_dir) / value).real
        if not value.startswith("~") and any(within(named.parent, one) for one in writable):
            yield _made(named, None if is_hooks else "")
    for module in _modules(_no_link(git_dir / "modules")):
        work = re.search(r"^\s*worktree\s*=\s*(.+)", read(module / "config"), re.M)
        checkout = follow(module / work[1]).real if work else module
        yield checkout / ".git"
        yield from _parts_of(module, checkout, writable)


def _modules(folder: Path) -> Iterator[Path]:
    for entry in (one for one in entries(folder) if one.is_dir() and not one.is_symlink()):
        yield from [entry] if (entry / "HEAD").exists() else _modules(entry)


def _named_by(git_file: Path) -> Path | None:
    found = re.match(r"gitdir: ([^\0\n]+)", read(git_file)) if git_file.is_file() else None
    return follow(git_file.parent / found[1]).real if found else None


def _made(path: Path, text: str | None = None) -> Path:
    """A folder, or with `text` a file."""
    with suppress(OSError):  # It is there, or an agent could not make it either.
        if text is None:
            path.mkdir(parents=True)
        else:
            with path.open("x") as file:
                file.write(text)
    return _no_link(path)


def _no_link(path: Path) -> Path:
    if path.is_symlink():
        raise SwarmError(
            f"{path} is a symbolic link, which the sandbox cannot keep from being replaced",
            "put the real thing there; for hooks, set core.hooksPath",
        )
    return path


def entries(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(folder.iterdir())[: 100 * _MAX_REPOSITORIES]
    return []


def read(path: Path) -> str:
    with suppress(OSError, SwarmError):
        return read_text(path, _MAX_FILE_BYTES)
    return ""
