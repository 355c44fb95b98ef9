"""Arguments that several commands take, and their shell completion."""

from contextlib import suppress
from typing import Annotated

import typer

from swarm_host.layout import SwarmDir
from swarm_wire.errors import SwarmError


def _names_and_tags(context: typer.Context) -> tuple[list[str], list[str]]:
    """From `swarm.toml`, so that Tab never waits for a broker."""
    from swarm_host.config import load_config

    given = context.params.get("swarm_dir") or context.find_root().params.get("swarm_dir")
    with suppress(SwarmError, OSError):
        agents = load_config(SwarmDir.find(given).config).agents
        return sorted(agents), sorted({tag for agent in agents.values() for tag in agent.tags})
    return [], []


def _complete_agent(context: typer.Context) -> list[str]:
    return _names_and_tags(context)[0]


def _complete_agents(context: typer.Context, incomplete: str) -> list[str]:
    names, tags = _names_and_tags(context)
    done = incomplete[: incomplete.rfind(",") + 1]
    return [done + term for term in (*names, *(f"@{tag}" for tag in ("all", *tags)))]


def comma_list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


_AGENTS = typer.Argument(autocompletion=_complete_agents, help="iris, iris,atlas, @tag or @all")

Agent = Annotated[str, typer.Argument(autocompletion=_complete_agent)]
Agents = Annotated[str, _AGENTS]
SomeAgents = Annotated[str | None, _AGENTS]
Timeout = Annotated[
    float | None, typer.Option(min=0, metavar="SECONDS", help="Wait, but only this long.")
]
