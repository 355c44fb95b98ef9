"""A bare repository of the runtime's own, and the clones that borrow its objects."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import anyio

from swarm_host.files import make_private_dir
from swarm_host.git.program import ON_ITS_OWN, GitFailed, Ran, TooMuchOutput, git
from swarm_wire.task_log import Work

_DOMAIN = "hive-swarm.invalid"
_COMMITTER = "hive-swarm"
_PATH = f"{os.defpath}:/run/current-system/sw/bin"
_MAX_PACKS = 50
_KEEP_UNREACHABLE = "30.days.ago"


@dataclass(frozen=True)
class Merge:
    tree: str
    """With git's markers wherever there is a conflict."""
    conflicts: list[str]


@dataclass(frozen=True)
class Repository:
    path: Path

    @classmethod
    def at(cls, path: Path, borrowing: "Repository | None" = None) -> "Repository":
        """Makes it if it is not there."""
        if not (path / "HEAD").exists():
            _lay_out(path, "main", borrowing, bare=True)
        return cls(path)

    async def run(self, *arguments: object, **how: Any) -> Ran:
        return await git(f"--git-dir={self.path}", *arguments, **how)

    async def known(self, commits: Iterable[str]) -> list[str]:
        """Those that it has."""
        asked = "".join(f"{commit}\n" for commit in commits).encode()
        said = await self.run("cat-file", "--batch-check=%(objectname)", stdin=asked)
        return [line for line in said.line.splitlines() if not line.endswith("missing")]

    async def tree_of(self, commit: str) -> str:
        return (await self.run("rev-parse", "--verify", f"{commit}^{{tree}}")).line

    async def contains(self, head: str, commit: str) -> bool:
        if head == commit:
            return True
        asked = await self.run("merge-base", "--is-ancestor", commit, head, allowed=(0, 1, 128))
        return asked.code == 0

    async def merge(self, ours: str, theirs: str) -> Merge:
        how = ("--write-tree", "--name-only", "--no-messages", "-z")
        merged = await self.run("merge-tree", *how, ours, theirs, allowed=(0, 1, 129))
        if merged.code == 129:
            raise GitFailed("this git is too old to merge", "install git 2.38 or newer")
        tree, *paths = merged.out.decode(errors="replace").split("\0")
        if not tree:
            raise GitFailed(merged.complaint)
        # Some conflicts, as between renamed folders, are in no one file.
        return Merge(tree, list(filter(None, paths)) or ["(renamed folders)"] * merged.code)

    async def replay(self, work: Work, onto: str) -> Merge:
        """Only the work's own change. A plain merge would bring back whatever the user has taken
        off the branch since the work began."""
        if onto == work.start:
            return Merge(await self.tree_of(work.commit), [])
        stand_in = await self.commit(f"{onto}^{{tree}}", [work.start], "What has landed since")
        return await self.merge(stand_in, work.commit)

    async def commit(
        self, tree: str, parents: Iterable[str], message: str, author: str = _COMMITTER
    ) -> str:
        who = {"AUTHOR": author, "COMMITTER": _COMMITTER}
        variables = {f"GIT_{role}_NAME": name for role, name in who.items()}
        variables |= {f"GIT_{role}_EMAIL": f"{name}@{_DOMAIN}" for role, name in who.items()}
        made = await self.run(
            *("commit-tree", tree, *(word for parent in parents for word in ("-p", parent))),
            stdin=message.replace("\0", "").encode(errors="replace"),
            variables=ON_ITS_OWN | variables,
        )
        return made.line

    async def diff(self, commit: str, max_bytes: int) -> tuple[str, bool]:
        """Against its parent, with whether it was cut. No attribute can hide a file in it."""
        how = ("--patch-with-stat", "--find-renames", "--no-commit-id", "--no-ext-diff")
        try:
            shown = await self.run(
                "-c", "core.quotePath=false", "diff-tree", *how, commit, max_bytes=max_bytes
            )
        except TooMuchOutput as error:
            return error.start.decode(errors="replace"), True
        return shown.out.decode(errors="replace"), False

    async def write_pack(self, heads: Iterable[str], known: Iterable[str], file: BinaryIO) -> None:
        revisions = "".join([*(f"{one}\n" for one in heads), *(f"^{one}\n" for one in known)])
        how = ("--revs", "--stdout", "--delta-base-offset", "--quiet")
        await self.run("pack-objects", *how, stdin=revisions.encode(), stdout=file)

    async def read_pack(self, file: BinaryIO) -> None:
        """One from the lander."""
        await self.run("index-pack", "--stdin", stdin=file)

    async def tidy(self, tip: str | None = None) -> None:
        """Each task adds a pack, and git slows down with many. With no `tip` it keeps all."""
        if len(list(self.path.glob("objects/pack/*.pack"))) > _MAX_PACKS:
            if tip:
                await self.run("update-ref", "refs/heads/tip", tip)
                await self.run("gc", "--quiet", "--cruft", f"--prune={_KEEP_UNREACHABLE}")
            else:
                await self.run("repack", "-adkq", "--no-write-bitmap-index")

    async def clone(self, commit: str, folder: Path, branch: str) -> None:
        """In place of whatever is there. It copies no history."""
        await remove_tree(folder)
        _lay_out(git_dir := folder / ".git", branch, self, bare=False)
        (git_dir / "refs" / "heads" / branch).write_text(f"{commit}\n")
        await git("-C", folder, f"--git-dir={git_dir}", "read-tree", "--reset", "-u", commit)


async def remove_tree(folder: Path) -> None:
    """Even if a program has taken its own rights away in there, as Go's cache does."""
    if os.path.lexists(folder):
        with suppress(RecursionError):
            await anyio.to_thread.run_sync(lambda: shutil.rmtree(folder, ignore_errors=True))
    if os.path.lexists(folder):  # Neither of these follows a link in there, or minds its depth.
        for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
            await anyio.run_process([*command, folder], check=False, env={"PATH": _PATH})
    if os.path.lexists(folder):
        raise GitFailed(f"cannot remove {folder}", "remove it")


def _lay_out(git_dir: Path, branch: str, borrowing: Repository | None, *, bare: bool) -> None:
    """What `git init` would make, without the time that it takes. `HEAD` comes last."""
    for folder in ("objects/info", "refs/heads"):
        make_private_dir(git_dir / folder)
    settings = f"repositoryformatversion = 0\nfilemode = true\nbare = {str(bare).lower()}\n"
    (git_dir / "config").write_text(f"[core]\n{settings}")
    if borrowing:
        (git_dir / "objects/info/alternates").write_bytes(bytes(borrowing.path / "objects") + b"\n")
    (git_dir / "HEAD").write_text(f"ref: refs/heads/{branch}\n")
