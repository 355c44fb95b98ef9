"""What one sandboxed program may do with each path of this machine.

A path has the access of the deepest entry above it, and with none it is hidden.
"""

import os
import pwd
import sys
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from pathlib import Path

from hive_agent.core.spec import Spec
from hive_agent.sandbox import repositories, toolchains
from hive_agent.sandbox.links import follow, within
from swarm_wire.errors import SwarmError

_HOME_VARIABLES = ("HOME", "CLAUDE_CONFIG_DIR")
# They hold an agent's own limits, and programs that a person's Claude Code would run there.
_CLAUDE_CODE_RUNS = (".mcp.json", ".claude/settings.json", ".claude/settings.local.json")


class Access(Enum):
    HIDDEN = auto()
    READ = auto()
    WRITE = auto()


@dataclass(frozen=True)
class Needs:
    """What a harness asks for one program, beside what the agent's table gives."""

    programs: Sequence[Sequence[str]] = ()
    """The command lines that the operator has named. It may read the files that they name."""
    read: Sequence[Path] = ()
    hidden: Sequence[Path] = ()
    """In its own folders. What git has anyway is left, or a commit would empty it."""
    hosts: Sequence[str] = ()
    own_ports: Sequence[int] = ()
    """Those that it listens on, where it shares the machine's loopback."""


@dataclass
class Policy:
    entries: dict[Path, Access] = field(default_factory=dict)
    links: dict[Path, str] = field(default_factory=dict)
    """The symbolic links by which those paths are known."""
    folders: list[Path] = field(default_factory=list)
    """Those in which it guards the repositories."""
    absent: list[Path] = field(default_factory=list)
    """What it may write, and must not."""

    def access(self, real: Path) -> Access:
        above = self.entry_above(real)
        return self.entries[above] if above else Access.HIDDEN

    def nested(self) -> list[Path]:
        """What it keeps from a folder that may otherwise be written."""
        kept = (path for path, access in self.entries.items() if access is not Access.WRITE)
        return [path for path in kept if self.access(path.parent) is Access.WRITE]

    def entry_above(self, real: Path) -> Path | None:
        """The deepest that holds it, which may be the path itself."""
        while real not in self.entries and real != real.parent:
            real = real.parent
        return real if real in self.entries else None


def build(
    spec: Spec, needs: Needs, path: str, agents_own: Container[Path], *, nests: bool
) -> Policy:
    """Raises `SwarmError`. `nests` is whether a part of a writable folder can be kept from it."""
    writable = _writable(spec)
    own = (*writable, spec.home, spec.tmp)
    granted = [*writable, *(_configured(spec, name, own) for name in spec.config.read_dirs)]
    _check_granted(spec, granted, writable)

    shown = _shown_of_the_machine(path, user_home(), own)
    policy = Policy(dict(shown.entries), dict(shown.links))
    policy.entries |= dict.fromkeys(filter(Path.exists, granted), Access.READ)
    policy.entries |= dict.fromkeys(filter(Path.exists, own), Access.WRITE)
    for name in filter(None, (spec.config.workdir, *spec.config.add_dirs, *spec.config.read_dirs)):
        policy.links |= follow(spec.swarm.resolve(name)).links
    private = spec.private
    for one in (*needs.read, *_named_in(needs.programs, spec, own)):
        if not any(within(follow(one).real, secret) for secret in private):
            _show(policy, one, own)

    for folder in sorted({*_homes(spec), spec.swarm.root, *private} - {spec.home, spec.tmp}):
        _hide(policy, folder, spec, granted, nests=nests)
    for code in _our_code(spec):
        if policy.access(code) is Access.WRITE:
            _refuse_unless(nests, code)
            policy.entries[code] = Access.READ
    if nests:
        _guard_within(policy, spec, needs, agents_own)
    return policy


def user_home() -> Path:
    return Path(os.environ.get("HOME") or "/").resolve()


def _writable(spec: Spec) -> list[Path]:
    folders = [spec.workdir, *spec.add_dirs]
    own = (*folders, spec.home, spec.tmp)
    for name in filter(None, (spec.config.workdir, *spec.config.add_dirs)):
        _configured(spec, name, own)
    elsewhere = filter(None, map(repositories.kept_elsewhere, _seen_from_outside(spec)))
    # One within its own folders is writable already, and the agent may have forged it.
    return [*folders, *(one for one in elsewhere if not any(within(one, each) for each in own))]


def _seen_from_outside(spec: Spec) -> list[Path]:
    """The folders in which a person may run git."""
    return spec.add_dirs if spec.in_a_clone else [spec.workdir, *spec.add_dirs]


def _configured(spec: Spec, name: str, own: Sequence[Path]) -> Path:
    followed = follow(spec.swarm.resolve(name))
    if link := followed.passes_through(own):
        raise SwarmError(
            f"the way to {name} leads through the link {link}, which the agent could change",
            "name the real folder in its table",
        )
    return followed.real


def _check_granted(spec: Spec, granted: Sequence[Path], writable: Sequence[Path]) -> None:
    mend = "give it a folder below that, or elsewhere"
    for folder in granted:
        if folder == folder.parent:
            raise SwarmError("a sandbox cannot be given the whole machine", "name the folders")
        if folder in _homes(spec):
            raise SwarmError(f"{folder} is your home, which the sandbox must hide", mend)
        if folder == spec.swarm.root or any(within(folder, one) for one in spec.private):
            raise SwarmError(f"{folder} has the swarm's own files, which must be hidden", mend)
        if folder in writable and str(folder) in sys.path:
            raise SwarmError(
                f"Hive Swarm imports its code from {folder}, so a file there would run outside",
                "give the agent another checkout, or install Hive Swarm with `uv tool install .`",
            )


def look_at_the_machine_again() -> None:
    """For an agent that starts in an old process, since tools and secrets come and go."""
    for found in (_shown_of_the_machine, toolchains.on_path, toolchains.system_secrets):
        found.cache_clear()


@cache
def _shown_of_the_machine(path: str, home: Path, own: tuple[Path, ...]) -> Policy:
    policy = Policy()
    python = toolchains.of_program(Path(sys.executable).resolve(), home, own)
    found = (*toolchains.on_path(path, home, own), *toolchains.managed(home)[0], *python)
    for one in (*toolchains.SYSTEM, *sorted(found, key=lambda one: (not one.is_dir(), one))):
        _show(policy, one, own)
    folders = (one for one in policy.entries if not toolchains.is_system(one))
    logins = [login for folder in folders for login in toolchains.logins_in(folder)]
    for secret in (*toolchains.system_secrets(), *logins):
        if not secret.is_symlink():
            policy.entries[secret] = Access.HIDDEN
    return policy


def _named_in(programs: Iterable[Sequence[str]], spec: Spec, own: tuple[Path, ...]) -> list[Path]:
    found = []
    for program, *arguments in programs:
        if "/" in program:
            found += toolchains.of_program(spec.workdir / program, user_home(), own)
        found += [Path(one) for one in arguments if one[:1] == "/" and os.path.isfile(one)]  # noqa: PTH113
    return found


def _show(policy: Policy, path: Path, own: Sequence[Path]) -> None:
    followed = follow(path)
    if followed.passes_through(own) or not os.path.exists(followed.real):  # noqa: PTH110
        return
    policy.links |= followed.links
    if policy.access(followed.real) is Access.HIDDEN:
        policy.entries[followed.real] = Access.READ


def _homes(spec: Spec) -> set[Path]:
    """With Claude Code's config dir, wherever that is."""
    named = [one.get(name) for one in (os.environ, spec.config.env) for name in _HOME_VARIABLES]
    with suppress(KeyError):
        named.append(pwd.getpwuid(os.getuid()).pw_dir)
    homes = {Path(name).resolve() for name in named if name}
    return homes - {Path("/"), Path("/usr/bin"), Path("/usr/sbin"), *toolchains.SYSTEM}


def _hide(policy: Policy, path: Path, spec: Spec, granted: Sequence[Path], *, nests: bool) -> None:
    above = policy.entry_above(path)
    if above is None or policy.entries[above] is Access.HIDDEN:
        return
    is_file = path in spec.private_files
    if is_file and above in granted:  # A mask would not outlast the file's next replacement.
        raise SwarmError(
            f"the sandbox cannot hide {path}, since it lies loose in {above}",
            "move it into a folder of its own, or out of there",
        )
    if policy.entries[above] is Access.WRITE:
        _refuse_unless(nests, path)
        if repositories.is_tracked(path, above):
            raise SwarmError(
                f"git tracks files in {path}, which the sandbox hides, so a commit would drop them",
                "move that folder out of the repository, or untrack it",
            )
        path.mkdir(mode=0o700, parents=True, exist_ok=True)  # Or it would show once it is made.
    if os.path.exists(path):  # noqa: PTH110
        policy.entries[path] = Access.HIDDEN


def _refuse_unless(nests: bool, path: Path) -> None:
    if not nests:
        raise SwarmError(
            f"{path} lies in a folder that the agent writes, where only bubblewrap can guard it",
            "move it out of there, or see `swarm-controller doctor` for bubblewrap",
        )


def _our_code(spec: Spec) -> list[Path]:
    imported_from = (Path(entry).resolve() for entry in sys.path if entry)
    return [one for one in (*spec.read_only, *imported_from) if one.exists()]


def _guard_within(policy: Policy, spec: Spec, needs: Needs, agents_own: Container[Path]) -> None:
    def is_writable(real: Path) -> bool:
        return policy.access(real) is Access.WRITE and real not in policy.entries

    def guard(paths: Iterable[Path], access: Access) -> None:
        for real in (follow(path).real for path in paths):
            if is_writable(real) and real.exists():
                policy.entries[real] = access

    policy.folders = _seen_from_outside(spec)
    for path in () if spec.in_a_clone else needs.hidden:  # A clone has only what git has.
        guard(repositories.not_in_git(path, spec.workdir), Access.HIDDEN)
    for folder in policy.folders:
        parts = repositories.parts_in(folder, agents_own)
        for real in filter(is_writable, (follow(one).real for one in parts.empty_folders)):
            with suppress(OSError):
                real.mkdir()
        guard(parts.read_only, Access.READ)
        policy.absent += filter(is_writable, (follow(one).real for one in parts.absent))
    for folder in (spec.workdir, *spec.add_dirs):
        guard((folder / name for name in _CLAUDE_CODE_RUNS), Access.READ)
