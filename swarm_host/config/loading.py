"""Reads `swarm.toml`."""

from pathlib import Path

from swarm_host.config import schema as schema
from swarm_host.config.schema import SwarmConfig
from swarm_host.config.table import validate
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
        return validate(SwarmConfig, data)
    except InvalidInput as error:
        raise SwarmError(f"{path}: {error.problem}", error.mend) from None
