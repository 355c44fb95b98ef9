"""What a harness declares of itself. The rest of the product asks this, and never for its name.

The controller reads a declaration too, to check `swarm.toml` and for `doctor`. So one imports
nothing of the agent's runtime.
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from swarm_host.config.providers import ANTHROPIC, Provider
from swarm_host.config.run_keys import Price, RunKeys
from swarm_host.config.table import Table
from swarm_host.layout import SwarmDir

ON_A_HIVE = (
    *("model", "effort", "silence_seconds", "workdir", "env", "pass_env", "prices"),
    *("sandbox", "add_dirs", "read_dirs", "allow_hosts", "max_memory_mb", "max_processes"),
)
"""The keys of any harness that the agent runs itself."""


@dataclass(frozen=True)
class Credentials:
    passed_on: tuple[str, ...] = ("ANTHROPIC_*", "CLAUDE_*", "OTEL_*")
    """Patterns of the machine's variables that its program gets."""
    any_of: tuple[str, ...] = ()
    """It can log in if one of these variables is set. With none named, it always can."""
    as_claude_code: bool = False
    """Whether it has Claude Code's ways to log in: a key, a cloud, or a stored login."""
    providers: tuple[Provider, ...] = (ANTHROPIC,)
    """Whose APIs its program may call through the gateway."""


class Promise(Enum):
    """What a full member of a swarm does. tests/apart/members holds each harness to these."""

    MODEL = "Follows `set-model` and `set-effort`"
    TOOLS = "Has the swarm's tools, and subagents"
    STEERING = "Takes mail in mid-turn"
    ASKS = "Answers a peer's ask from its conversation"
    TASKS = "Works on tasks, and reviews them"
    PERMISSIONS = "Puts a call that `tools` does not approve to you"
    WORKDIR = "No file in the workdir widens what it may do"
    PAUSE = "A pause or an interrupt ends its commands"
    TRANSCRIPT = "Has each call and result in its transcript"
    RESTART = "Keeps its conversation across kill -9"
    MOVE = "Takes its conversation to another hive"
    COST = "Has a cost that is counted"
    OUTAGE = "Parks on a provider's error, and keeps its mail"
    ATTACH = "Can be taken over with `attach`"


class HarnessKind:
    """The defaults suit a harness that runs a model with the swarm's tools."""

    name: str
    title: str
    """As a sentence calls it."""
    keys: tuple[str, ...]
    """The keys of `RunKeys` that it uses, of those that only some harnesses do."""
    table: type[Table] | None = None
    """Its own keys, in `[agents.NAME.<its name>]`. Each needs a default."""
    selectable = True
    """Whether `harness` in `swarm.toml` may name it."""
    implied_by: str | None = None
    """A key that chooses it, in a table that has no `harness`."""

    default_model = "sonnet"
    default_silence_seconds = 300.0
    usual_memory_mb = 0
    """What its process is taken to need, with its commands. It is 0 if there is none."""
    credentials = Credentials()
    own_tools: tuple[str, ...] = ()
    """The names of any tools that only it offers."""

    installs: Mapping[str, str] = {}
    """The command that installs a program of its own, by that program's name."""
    lacks: Mapping[Promise, str] = {}
    """Why, for each that it does not keep. For one that it keeps in part, begin with "Only"."""

    has_tools = True
    chooses_model = True
    """Whether the agent's model and effort mean anything to it."""
    calls_a_model = True
    """If so it can be asked a trivial question to test it."""
    needs_a_key = True
    """Whether it is sure to fail without one, if it calls a model."""
    has_a_known_cost = True
    """Whether its calls of a model pass the gateway."""
    pausable = True
    """Whether a pause can stop its turn."""
    reports = False
    """Whether a turn can end in a report, after which the agent is `done`."""
    if_already_running = "stop that one first"

    @property
    def exclusive_keys(self) -> tuple[str, ...]:
        """Those that are a mistake with any other harness."""
        return (self.name,) if self.table else ()

    @property
    def if_misplaced(self) -> str:
        """What to say of that mistake."""
        name = self.name
        return f'the table {name} belongs to the {name} harness; add harness = "{name}"'

    def is_implied_by(self, config: RunKeys) -> bool:
        return bool(self.implied_by and getattr(config, self.implied_by))

    def check(self, config: RunKeys) -> None:
        """Raises `ValueError` if it cannot run on that."""

    def unused_keys(self, config: RunKeys) -> list[str]:
        """Those of its own table that were given, and have no effect."""
        return []

    def programs(self, config: RunKeys, swarm: SwarmDir) -> dict[str, str]:
        """What it will run, by the key that names each."""
        return {}

    def missing_programs(
        self, config: RunKeys, swarm: SwarmDir, workdir: Path
    ) -> Iterator[tuple[str, str]]:
        """Each that cannot be run from this process, and what mends that."""
        search = config.env.get("PATH", os.environ.get("PATH"))
        for key, program in self.programs(config, swarm).items():
            if not shutil.which(workdir / program if "/" in program else program, path=search):
                install = self.installs.get(program)
                yield program, f"run `{install}`" if install else f"install it, or mend `{key}`"

    def starts_programs(self, config: RunKeys) -> bool:
        """Whether it has any use for a sandbox."""
        return "sandbox" in self.keys

    def price_of(self, config: RunKeys, model: str) -> Price | None:
        """One that its table gives."""
        return config.prices.get(model)

    def keep_warm_seconds(self, config: RunKeys) -> float | None:
        """How long after a turn to close it. None if it keeps no process."""
        return None

    def idle_seconds(self, config: RunKeys) -> float | None:
        """How long after a turn that ended in no report the next is to start by itself."""
        return None
