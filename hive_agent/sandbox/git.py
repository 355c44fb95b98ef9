"""Asks git about a repository from outside the sandbox, without letting it run anything."""

import os
import subprocess
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from swarm_host.git.program import ON_ITS_OWN, find_git

_SECONDS = 5
_MAX_ENTRIES = 1000
_RUNS_NOTHING = ("-c", "core.fsmonitor=", "-c", "protocol.allow=never", "-c", "safe.directory=*")


def git(*arguments: object) -> str:
    """Empty if it fails."""
    if program := find_git():
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            command = [program, *_RUNS_NOTHING, *map(str, arguments)]
            said = subprocess.check_output(
                command,
                cwd="/",
                env=ON_ITS_OWN,
                timeout=_SECONDS,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            return os.fsdecode(said)
    return ""


def tracked(git_dir: Path, name: Path) -> dict[str, str]:
    """The files at or below `name`, and the id of each one's content."""
    return _index(git_dir, _version(git_dir / "index"), f":(literal){name}")


def nested_repositories(git_dir: Path) -> list[str]:
    """Those in its index, into which `git status` would go."""
    return list(_index(git_dir, _version(git_dir / "index"), None))


def settings(config: Path, *, includes: bool = False) -> list[tuple[str, str]]:
    return _settings(config, _version(config), includes)


def _version(file: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        if file.is_file():
            return file.stat().st_ino, file.stat().st_ctime_ns
    return None


@lru_cache(1000)
def _settings(config: Path, version: object, includes: bool) -> list[tuple[str, str]]:
    how = "--includes" if includes else "--no-includes"
    listed = git("config", "--file", config, how, "--list", "-z") if version else ""
    return [entry.partition("\n")[::2] for entry in listed.split("\0") if entry]


@lru_cache(1000)
def _index(git_dir: Path, version: object, pathspec: str | None) -> dict[str, str]:
    """What `pathspec` matches, or with none, the nested repositories."""
    if version is None:
        return {}
    listed = git(f"--git-dir={git_dir}", "ls-files", "-sz", "--", *filter(None, [pathspec]))
    entries = (entry.partition("\t") for entry in listed.split("\0") if entry)
    wanted = (one for one in entries if pathspec or one[0].startswith("160000"))
    return {name: about.split()[1] for about, _, name in islice(wanted, _MAX_ENTRIES)}
