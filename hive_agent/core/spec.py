"""How one agent is to run: its table in `swarm.toml`, with the command's flags on top."""

import os
import socket
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from msgspec import structs

from hive_agent.core.hive_queue import Slot
from swarm_host.config.harness_kind import HarnessKind
from swarm_host.config.harnesses import HARNESSES
from swarm_host.config.layers import harness_named_in, over
from swarm_host.config.loading import config_text, parse_with_tables
from swarm_host.config.schema import RunConfig
from swarm_host.config.table import validate
from swarm_host.files import write_text
from swarm_host.layout import SwarmDir
from swarm_wire.agent_role import PORTABLE, Role
from swarm_wire.agent_state import Confinement
from swarm_wire.client.dialer import Authority, Dialer
from swarm_wire.errors import InvalidInput, SwarmError, UnknownAgent
from swarm_wire.names import parse_name, suggest

MODEL_FILE = "hyperhive-model"
EFFORT_FILE = "hyperhive-effort"

_RUN_KEYS = RunConfig.__struct_fields__
_IN_A_HARNESS_DIR = ("state", "home", "tmp", "tasks")


class WorkdirMissing(SwarmError):
    def __init__(self, problem: str) -> None:
        mend = "put the folder back, or make an empty one there, or name another `workdir`"
        super().__init__(problem, mend)


class WorkdirVanished(WorkdirMissing):
    """It was there before, so it may come back."""


@dataclass(frozen=True)
class Flags:
    swarm_dir: Path | None = None
    config: Path | None = None
    url: str | None = None
    key_file: Path | None = None
    key_dir: Path | None = None
    ca: Authority | None = None
    harness_dir: Path | None = None
    workdir: Path | None = None
    hive: str | None = None
    confined_by: Confinement | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    """Keys of the agent's table."""


@dataclass(frozen=True)
class Spec:
    name: str
    hive: str
    url: Callable[[], str]
    key_file: Path
    harness_dir: Path
    workdir: Path
    config: RunConfig
    kind: HarnessKind
    """That of `config`, unless an MCP client takes its place."""
    swarm: SwarmDir
    ca: Authority | None = None
    key_dir: Path | None = None
    other_harness_dirs: Sequence[Path] = ()
    config_file: Path | None = None
    confined_by: Confinement | None = None
    own_table: Mapping[str, Any] | None = None
    """What this hive has given it, to lay over its role. None if that is the swarm's own table."""
    in_a_clone: bool = False
    """Whether its workdir is a task's, where nobody runs git from outside."""

    def for_tasks(self) -> "Spec":
        """The same agent in a task's clone, which borrows from `repositories`."""

        def apart(folders: list[str]) -> list[str]:
            # The clone lies among the swarm's files, so those cannot be hidden as one folder.
            ours = (self.swarm.root, self.harness_dir)
            real = {name: self.swarm.resolve(name).resolve() for name in folders}
            return [name for name in folders if not any(o.is_relative_to(real[name]) for o in ours)]

        config = structs.replace(
            self.config,
            workdir=None,
            add_dirs=apart(self.config.add_dirs),
            read_dirs=[*apart(self.config.read_dirs), str(self.repositories)],
        )
        return replace(self, config=config, workdir=self.tasks_dir / "clone", in_a_clone=True)

    def in_role(self, role: Role) -> "Spec":
        """Raises `InvalidInput` if it cannot run so here."""
        if self.own_table is None or self.kind is not self.config.kind:
            return self
        # Whatever the broker says, a hive alone decides on its paths, its programs and its sandbox.
        portable = {key: value for key, value in role.table.items() if key in PORTABLE}
        config = validate(RunConfig, over(portable, self.own_table))
        return replace(self, config=config, kind=config.kind)

    @property
    def state_dir(self) -> Path:
        return self.harness_dir / "state"

    @property
    def home(self) -> Path:
        """The home of its sandbox."""
        return self.harness_dir / "home"

    @property
    def tmp(self) -> Path:
        return self.harness_dir / "tmp"

    @property
    def tasks_dir(self) -> Path:
        return self.harness_dir / "tasks"

    @property
    def repositories(self) -> Path:
        return self.tasks_dir / "repositories"

    @property
    def launch_dir(self) -> Path:
        """Has a folder for each process of its harness."""
        return self.state_dir / "launches"

    @property
    def private(self) -> list[Path]:
        """What no program of the agent's may touch, wherever its workdir is."""
        folders = [*self.swarm.private, *filter(None, [self.key_dir])]
        for harness_dir in self._harness_dirs:
            holds_workdir = self.workdir.is_relative_to(harness_dir)
            folders += (
                [harness_dir / one for one in _IN_A_HARNESS_DIR] if holds_workdir else [harness_dir]
            )
        apart = {*self._apart_from_workdir(folders), *self.private_files}
        return sorted(path for path in apart if apart.isdisjoint(path.parents))

    @property
    def private_files(self) -> set[Path]:
        """Those of them that are no folders."""
        paths = [self.key_file, self.swarm.config, self.swarm.config_before_restore]
        paths += [one / name for one in self._harness_dirs for name in (MODEL_FILE, EFFORT_FILE)]
        if self.key_file != self.swarm.agent_key(self.name):
            paths += self.key_file.parent.glob("*.key")
        return {path.resolve() for path in (*paths, self.config_file) if path}

    @property
    def _harness_dirs(self) -> set[Path]:
        found = [self.harness_dir, *self.other_harness_dirs]
        # Agents that other processes run are often laid out beside this one.
        if self.harness_dir != self.swarm.harness_dir(self.name):
            found += (
                one.parents[1] for one in self.harness_dir.parent.glob("*/state/journal.sqlite")
            )
        return {path.resolve() for path in found}

    @property
    def read_only(self) -> list[Path]:
        """The code that the operator's next command runs, with the operator's keys."""
        packages = ("hive_agent", "swarm_controller", "swarm_host", "swarm_offline", "swarm_wire")
        code = [Path(__file__).parents[2] / package for package in packages]
        return self._apart_from_workdir([*code, Path(sys.prefix)])

    @property
    def add_dirs(self) -> list[Path]:
        return [self.swarm.resolve(folder).resolve() for folder in self.config.add_dirs]

    def dialer(self) -> Dialer:
        return Dialer(self.url, self.key_file, self.ca, self.swarm.ca_certificate)

    def new_slot(self) -> Slot:
        return Slot(self.swarm.hive_queue, self.kind.usual_memory_mb)

    def make_workdir(self) -> None:
        """Raises `WorkdirMissing`. One that the operator named is made only the first time."""
        is_named = not self.in_a_clone and self.workdir != self.swarm.workdir(self.name).resolve()
        record = self.state_dir / "workdir"
        try:
            seen = record.exists() and record.read_text() == ascii(str(self.workdir))
            if is_named and seen and not self.workdir.is_dir():
                raise WorkdirVanished(f"the workdir of {self.name}, {self.workdir}, has vanished")
            self.workdir.mkdir(parents=True, exist_ok=True)
            if is_named and not seen:
                write_text(record, ascii(str(self.workdir)))
        except OSError as error:
            problem = f"{self.name} cannot use {self.workdir} as its workdir: {error.strerror}"
            raise WorkdirMissing(problem) from None

    def _apart_from_workdir(self, paths: list[Path]) -> list[Path]:
        resolved = (path.resolve() for path in paths)
        return [path for path in resolved if not self.workdir.is_relative_to(path)]


def specs(given_names: list[str], flags: Flags) -> list[Spec]:
    names = list(dict.fromkeys(map(parse_name, given_names)))
    swarm = SwarmDir.find(flags.swarm_dir)
    key_file = flags.key_file or (None if flags.key_dir else _key_from_environment(swarm))
    if key_file and (flags.key_dir or len(names) > 1):
        raise InvalidInput("a key file serves one agent", "for several give only --key-dir")
    if flags.config and not flags.config.exists():
        raise SwarmError(f"there is no {flags.config}")
    own_key = bool(key_file or flags.key_dir)
    # An agent that is sent to another swarm must not take the table of its namesake in this one.
    elsewhere = own_key and flags.url and not (flags.swarm_dir or flags.config)
    path = flags.config or swarm.config
    parsed, as_written = parse_with_tables("" if elsewhere else config_text(path), path)
    tables = parsed.agents
    is_the_swarms = path in (swarm.config, swarm.applied_config) and swarm.applied_config.exists()
    harness_dirs = [swarm.resolve(one.harness_dir) for one in tables.values() if one.harness_dir]
    if flags.harness_dir and len(names) > 1:
        harness_dirs += [flags.harness_dir / name for name in names]

    def spec(name: str) -> Spec:
        from_keygen = flags.url and swarm.agent_key(name).exists()
        if name not in tables and not (own_key or from_keygen):
            raise UnknownAgent(f"{swarm.config} has no agent {name!r}", suggest(name, tables))
        table = {key: one for key, one in as_written.table_of(name).items() if key in _RUN_KEYS}
        harness = str(flags.overrides.get("harness") or "").strip().lower()
        if harness and HARNESSES.get(harness) is not harness_named_in(table):
            # The table's keys for another harness are no mistake, and do not apply.
            others = (kind for kind in HARNESSES.values() if kind.name != harness)
            theirs = {key for kind in others for key in kind.exclusive_keys}
            table = {key: value for key, value in table.items() if key not in theirs}
        harness_dir = flags.harness_dir and (
            flags.harness_dir / name if len(names) > 1 else flags.harness_dir
        )
        own = replace(flags, key_file=key_file, harness_dir=harness_dir)
        made = _spec(name, table := table | flags.overrides, swarm, own, harness_dirs)
        return made if is_the_swarms and name in tables else replace(made, own_table=table)

    return [spec(name) for name in names]


def local_spec(
    name: str, table: Mapping[str, Any], swarm: SwarmDir, harness_dirs: Sequence[Path]
) -> Spec:
    """Of an agent that `up` runs, on its table in the applied `swarm.toml`."""
    table = {key: one for key, one in table.items() if key in _RUN_KEYS}
    return _spec(name, table, swarm, Flags(config=swarm.applied_config), harness_dirs)


def _spec(
    name: str, table: dict[str, Any], swarm: SwarmDir, flags: Flags, harness_dirs: Sequence[Path]
) -> Spec:
    config = validate(RunConfig, table)
    named = swarm.resolve(config.harness_dir) if config.harness_dir else None
    in_key_dir = flags.key_dir / f"{name}.key" if flags.key_dir else None
    return Spec(
        name=name,
        hive=(flags.hive or socket.gethostname())[:100],
        url=lambda: flags.url.strip() if flags.url else swarm.url(),
        key_file=flags.key_file or in_key_dir or swarm.agent_key(name),
        harness_dir=(flags.harness_dir or named or swarm.harness_dir(name)).resolve(),
        workdir=(flags.workdir or swarm.workdir(name, config.workdir)).resolve(),
        config=config,
        kind=config.kind,
        swarm=swarm,
        ca=flags.ca or os.environ.get("SWARM_CA"),
        key_dir=flags.key_dir,
        other_harness_dirs=harness_dirs,
        config_file=flags.config,
        confined_by=flags.confined_by,
    )


def _key_from_environment(swarm: SwarmDir) -> Path | None:
    """An operator's shell may have the controller's key there, which is no agent's."""
    path = os.environ.get("SWARM_KEY_FILE")
    return Path(path) if path and Path(path).resolve() != swarm.controller_key else None
