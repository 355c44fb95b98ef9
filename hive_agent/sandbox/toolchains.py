"""What a sandbox may read of this machine: the system, and the programs that are on PATH.

A toolchain's folder often holds a login too, as ~/.cargo does. So only the parts of it that hold
programs and libraries are shown, and never the folder itself.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from hive_agent.sandbox.links import follow, within

SYSTEM = tuple(
    Path(name)
    for name in (
        *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/snap"),
        *("/nix/store", "/gnu/store", "/run/current-system", "/sys/devices/system/cpu"),
        *("/System", "/Library"),
    )
    if Path(name).exists()
)

_PROGRAM_FOLDERS = ("bin", "sbin", "shims", "libexec", "condabin")
_PARTS = (
    *(*_PROGRAM_FOLDERS, "lib", "lib64", "include", "share", "pyvenv.cfg"),
    *("versions", "version", "installs", "plugins", "pyenv.d", "rbenv.d", "Cellar"),
)
_MORE_PARTS_BY_MARK = {
    "go.env": ("go.env", "VERSION", "src", "pkg"),
    "jmods": ("jmods", "release", "conf"),
    "conda-meta": ("ssl", "x86_64-conda-linux-gnu", "aarch64-conda-linux-gnu"),
}
# A program on PATH, or a project's virtual environment, finds these by way of the home.
_MANAGED = {
    ".rustup": "RUSTUP_HOME",
    ".volta/tools": None,
    ".local/share/mise": "MISE_DATA_DIR",
    ".local/share/uv/python": None,
    ".local/share/uv/tools": None,
}
_LOGINS = (".npmrc", "npmrc", ".netrc", ".pypirc", ".env", "pip.conf", "auth.json")
_SETTINGS = (Path("/etc"), Path("/usr/local/etc"))


def managed(home: Path) -> tuple[list[Path], dict[str, str]]:
    """The folders of version managers, and the variables that lead to them from another home."""
    folders, variables = list[Path](), dict[str, str]()
    for name, variable in _MANAGED.items():
        if (folder := Path(os.environ.get(variable or "") or home / name)).is_dir():
            folders.append(folder)
            variables |= {variable: str(folder)} if variable else {}
    return folders, variables


@cache
def on_path(path: str, home: Path, writable: tuple[Path, ...]) -> tuple[Path, ...]:
    """With the toolchains that the links there lead to."""
    found: dict[Path, None] = {}
    todo, seen = [Path(entry) for entry in path.split(":") if entry.startswith("/")], set[Path]()
    while todo:
        folder = todo.pop()
        followed = follow(folder)
        untrusted = followed.passes_through(writable) or any(
            within(followed.real, one) for one in writable
        )
        if folder in seen or untrusted or within(home, followed.real) or not folder.is_dir():
            continue
        seen.add(folder)
        found[folder] = None
        if is_system(followed.real) and not within(followed.real, Path("/usr/local")):
            continue
        found |= dict.fromkeys(_beside(folder, home))
        for link in _links_in(folder):
            target = follow(link)
            if target.passes_through(writable) or not os.access(target.real, os.X_OK):
                continue
            found[link] = None
            todo += [target.real.parent] * (target.real.parent.name in _PROGRAM_FOLDERS)
    return tuple(one for one in found if one.is_file() or not one.is_symlink() or one in seen)


def of_program(program: Path, home: Path, writable: tuple[Path, ...]) -> list[Path]:
    """A program that the operator has named, and its toolchain if it lies in one."""
    if (followed := follow(program)).passes_through(writable):
        return []  # An agent may have laid that link.
    folders = {program.parent, followed.real.parent}
    path = ":".join(sorted(str(one) for one in folders if one.name in _PROGRAM_FOLDERS))
    # A package of npm's loads those beside it.
    packages = [one for one in followed.real.parents if one.name == "node_modules"][-1:]
    return [program, *packages, *on_path(path, home, writable)]


def is_system(path: Path) -> bool:
    return any(within(path, folder) for folder in SYSTEM)


def logins_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        names = (entry.name for entry in os.scandir(folder))
        return [folder / one for one in names if one in _LOGINS or one.startswith("credentials")]
    return []


@cache
def system_secrets() -> tuple[Path, ...]:
    """What this user may read of the system's settings, though others may not."""
    found = [one for folder in _SETTINGS for one in _not_for_all(str(folder))]
    return (*found, *(one for one in [Path("/etc/environment")] if one.is_file()))


def _not_for_all(folder: str) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in (one for one in entries if not one.is_symlink()):
            if entry.stat().st_mode & stat.S_IROTH:
                yield from _not_for_all(entry.path) if entry.is_dir() else ()
            elif os.access(entry.path, os.R_OK | entry.is_dir() * os.X_OK):
                yield Path(entry.path)


def _beside(folder: Path, home: Path) -> list[Path]:
    prefix = folder.parent
    if folder.name not in _PROGRAM_FOLDERS or within(home, prefix):
        return []
    if prefix == home / ".local":  # Its `share` has keyrings and the like.
        return [one for one in [prefix / "lib"] if one.exists()]
    marked = (parts for mark, parts in _MORE_PARTS_BY_MARK.items() if (prefix / mark).exists())
    names = (*_PARTS, *(name for parts in marked for name in parts))
    return [prefix / name for name in names if (prefix / name).exists()]


def _links_in(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [Path(one.path) for one in entries if one.is_symlink() and one.is_file()]
    return []
