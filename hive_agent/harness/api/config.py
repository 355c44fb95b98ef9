"""The table `[agents.NAME.api]`. Each key's docstring is its entry in the manual."""

import shlex
from typing import Annotated

from msgspec import Meta

from swarm_host.config.run_keys import Model, Price, RunKeys
from swarm_host.config.table import Table, Text, matching, no_nul


class ApiConfig(Table, frozen=True):
    models: dict[Model, Annotated[str, matching(r"[^\x00-\x1f]{1,256}", "a model's id")]] = {}
    """The id that each alias stands for."""
    prices: dict[str, Price] = {}
    """As the agent's own `prices`, which it beats. Here a model may also be named by an alias."""
    max_tokens: Annotated[int, Meta(ge=1, le=1_000_000)] = 32_000
    """For one response, with its thinking."""
    max_iterations: Annotated[int, Meta(ge=1, le=10_000)] = 50
    """Model calls in one turn. They count on through an outage, unless new mail joins the turn."""
    history_bytes: Annotated[int, Meta(ge=1000, le=16 * 2**20)] = 400_000
    """The most that the history may hold, as JSON."""
    idle_seconds: Annotated[float, Meta(ge=0.1, le=366 * 24 * 3600)] | None = None
    """Start a turn this long after one that did not end in a report."""
    observe: Annotated[str, Meta(max_length=30_000), no_nul] = ""
    """A shell command whose output the model gets before each iteration. It runs as `exec` would,
    even with `exec` off."""
    exec: bool = False
    """Whether the model may run shell commands."""
    exec_prefix: Annotated[list[Text], shlex.split] = []
    """Words to put before `sh -c`, as a list or as text such as `"ip netns exec h1"`."""
    exec_seconds: Annotated[float, Meta(ge=0.001, le=24 * 3600)] = 60
    """The time limit of one command."""
    exec_output_bytes: Annotated[int, Meta(ge=100, le=2**20)] = 16_384
    """How much of a command's output is kept: the start and the end."""


def api_config(config: RunKeys) -> ApiConfig:
    """The registry adds that key, so a type checker does not know of it."""
    table: ApiConfig = config.api  # type: ignore[attr-defined]
    return table
