"""Takes a worker's bundle into a repository, and trusts nothing in it."""

import os
from typing import BinaryIO, NamedTuple

from swarm_host.git import rules
from swarm_host.git.program import ON_ITS_OWN, GitFailed, TooMuchOutput
from swarm_host.git.repository import Repository
from swarm_wire.errors import SwarmError

_MAX_HEADER_LINES = 16
_MAX_LINK_BYTES = 4096
_SECONDS = 300
_LINK, _NESTED, _ABSENT = "120000", "160000", "000000"
# A few bytes of a pack can stand for gigabytes.
_BOUNDED = ON_ITS_OWN | {"GIT_ALLOC_LIMIT": str(8 * rules.MAX_FILE_BYTES)}


class Unfit(SwarmError):
    """The work is to blame."""


class _Change(NamedTuple):
    mode: str
    blob: str
    path: str


async def take_bundle(repository: Repository, bundle: BinaryIO) -> None:
    """Git checks each object, and that none that it names is missing. Raises `Unfit`."""
    for _ in range(_MAX_HEADER_LINES):
        if bundle.readline(1000) == b"\n":
            break
    os.lseek(bundle.fileno(), bundle.tell(), os.SEEK_SET)
    try:
        how = {"stdin": bundle, "variables": _BOUNDED, "seconds": _SECONDS}
        await repository.run("index-pack", "--stdin", "--fix-thin", "--strict", **how)
    except GitFailed as error:
        if "No space left" in error.problem:
            raise
        raise Unfit(f"git refuses it: {error.problem}") from None


async def vet(repository: Repository, start: str, commit: str) -> int:
    """Returns how many files it changes. Raises `Unfit`."""
    changes = await _changes(repository, start, commit)
    kept = [one for one in changes if one.mode != _ABSENT]
    if nested := next((one for one in kept if one.mode == _NESTED), None):
        raise Unfit(f"{nested.path!r} {rules.NESTED}")
    sizes = await _sizes(repository, kept)
    for change, size in zip(kept, sizes, strict=True):
        if size > (_MAX_LINK_BYTES if change.mode == _LINK else rules.MAX_FILE_BYTES):
            raise Unfit(f"{change.path!r} {rules.TOO_LARGE}")
    if sum(sizes) > rules.MAX_BYTES:
        raise Unfit(f"its files have more than {rules.MAX_BYTES // 2**20} MiB")
    await _check_links(repository, kept)
    return len(changes)


async def _check_links(repository: Repository, changes: list[_Change]) -> None:
    if links := [one for one in changes if one.mode == _LINK]:
        asked = "".join(f"{one.blob}\n" for one in links).encode()
        rest = (await repository.run("cat-file", "--batch=%(objectsize)", stdin=asked)).out
        at = 0
        for link in links:
            start = rest.index(b"\n", at) + 1
            at = start + int(rest[at:start]) + 1
            if rules.leads_outside(link.path, os.fsdecode(rest[start : at - 1])):
                raise Unfit(f"{link.path!r} {rules.LEADS_OUTSIDE}")


async def _changes(repository: Repository, start: str, commit: str) -> list[_Change]:
    """It also makes sure that `commit` is a commit, whose one parent is `start`."""
    too_many = Unfit(f"it changes more than {rules.MAX_FILES:,} files")
    how = ("-r", "-z", "--no-renames", "--always", "--format=%P")
    try:
        listed = await repository.run(
            "diff-tree", *how, commit, "--", variables=_BOUNDED, seconds=_SECONDS
        )
    except TooMuchOutput:
        raise too_many from None
    except GitFailed as error:
        raise Unfit(f"git cannot read it: {error.problem}") from None
    parents, *fields = os.fsdecode(listed.out).split("\0")
    if parents != start:
        raise Unfit("it is not one commit on top of where it says that it starts")
    if len(fields) > 2 * rules.MAX_FILES + 1:
        raise too_many
    pairs = zip(map(str.split, fields[::2]), fields[1::2], strict=False)
    return [_Change(about[1], about[3], path) for about, path in pairs]


async def _sizes(repository: Repository, changes: list[_Change]) -> list[int]:
    if not changes:
        return []
    asked = "".join(f"{one.blob}\n" for one in changes).encode()
    said = await repository.run("cat-file", "--batch-check=%(objectsize)", stdin=asked)
    if not all(map(str.isdigit, lines := said.line.splitlines())):
        raise Unfit("some of its files are missing")
    return list(map(int, lines))
