"""Asks git about a repository from outside the sandbox, without letting it run anything."""

import os
import shutil
import subprocess
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

_SECONDS = 20
_RUNS_NOTHING = ("-c", "core.fsmonitor=", "-c", "protocol.allow=never", "-c", "safe.directory=*")
_ON_ITS_OWN = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
# Not PATH, which may have a folder that an agent can write.
_SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"


def git(*arguments: object) -> str:
    """Empty if it fails."""
    of_nix = [one for one in os.get_exec_path() if one.startswith("/nix/store/")]
    if program := shutil.which("git", path=":".join([_SYSTEM_PATH, *of_nix])):
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            command = [program, *_RUNS_NOTHING, *map(str, arguments)]
            said = subprocess.check_output(
                command,
                cwd="/",
                env=_ON_ITS_OWN,
                timeout=_SECONDS,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            return os.fsdecode(said)
    return ""


def tracks(git_dir: Path, name: Path) -> bool:
    return bool(_ls_files(git_dir, _version(git_dir), f":(literal){name}"))


def nested_repositories(git_dir: Path) -> list[str]:
    """Those in its index, into which `git status` would go."""
    return _ls_files(git_dir, _version(git_dir), None)


def _version(git_dir: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        if (index := git_dir / "index").is_file():
            return index.stat().st_ino, index.stat().st_ctime_ns
    return None


@lru_cache(1000)
def _ls_files(git_dir: Path, version: object, pathspec: str | None) -> list[str]:
    """The first that `pathspec` matches, or with none, the nested repositories."""
    if version is None:
        return []
    listed = git(f"--git-dir={git_dir}", "ls-files", "-sz", "--", *filter(None, [pathspec]))
    entries = [entry.partition("\t") for entry in listed.split("\0") if entry]
    if pathspec:
        return [name for _, _, name in entries[:1]]
    return [name for mode, _, name in entries if mode.startswith("160000")]
