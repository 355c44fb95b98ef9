"""Reads `swarm.toml`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from swarm_host.config import schema as schema
from swarm_host.config.layers import over
from swarm_host.config.schema import AgentConfig, SwarmConfig
from swarm_host.config.table import check_keys, validate
from swarm_host.config.toml_text import parse_toml, with_plain_spaces
from swarm_host.files import read_text
from swarm_wire.errors import InvalidInput, SwarmError

_MAX_BYTES = 16 * 2**20


def config_text(path: Path) -> str:
    """Empty if there is no such file."""
    try:
        return with_plain_spaces(read_text(path, _MAX_BYTES))
    except FileNotFoundError:
        return ""


def load_config(path: Path) -> SwarmConfig:
    return parse_config(config_text(path), path)


def parse_config(text: str, path: Path) -> SwarmConfig:
    return parse_with_tables(text, path)[0]


@dataclass(frozen=True)
class Written:
    """The tables as they were written, where `SwarmConfig` cannot tell a default from a choice."""

    defaults: dict[str, Any]
    agents: dict[str, dict[str, Any]]

    def table_of(self, agent: str) -> dict[str, Any]:
        """The file need not name it."""
        return self.agents[agent] if agent in self.agents else over(self.defaults, {})


def parse_with_tables(text: str, path: Path) -> tuple[SwarmConfig, Written]:
    try:
        data = parse_toml(text)
    except ValueError as error:
        raise SwarmError(f"{path} is not valid TOML: {error}") from None
    version = data.get("version")
    if isinstance(version, int) and version > schema.VERSION:
        raise SwarmError(
            f"{path} has format version {version} and this release reads {schema.VERSION}",
            "upgrade Hive Swarm",
        )
    try:
        defaults = data.pop("defaults", {})
        _apply_defaults(defaults, data.get("agents"))
        return validate(SwarmConfig, data), Written(defaults, data.get("agents", {}))
    except InvalidInput as error:
        raise SwarmError(f"{path}: {error.problem}", error.mend) from None


def _apply_defaults(defaults: object, agents: object) -> None:
    if not isinstance(defaults, dict):
        raise InvalidInput("defaults: should be a table")
    if "public_key" in defaults:
        raise InvalidInput("defaults.public_key: no two agents can share a key")
    check_keys(AgentConfig, defaults, "defaults")
    if defaults and isinstance(agents, dict):
        agents |= {
            name: over(defaults, own) for name, own in agents.items() if isinstance(own, dict)
        }
