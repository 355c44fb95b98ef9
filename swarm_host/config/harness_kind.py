"""What a harness declares of itself. The rest of the product asks this, and never for its name.

The controller reads a declaration too, to check `swarm.toml` and for `doctor`. So one imports
nothing of the agent's runtime.
"""

from dataclasses import dataclass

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
    credentials = Credentials()
    own_tools: tuple[str, ...] = ()
    """The names of any tools that only it offers."""

    has_tools = True
    chooses_model = True
    """Whether the agent's model and effort mean anything to it."""
    calls_a_model = True
    """If so it needs a key, and can be asked a trivial question to test it."""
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
