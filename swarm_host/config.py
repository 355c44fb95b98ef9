"""Reads `swarm.toml`, and says in one line what is wrong with it."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from swarm_host import config_schema as schema
from swarm_host.config_schema import SwarmConfig
from swarm_host.files import read_text
from swarm_host.listener_schema import BrokerConfig, DashboardConfig, NodeConfig
from swarm_wire.errors import InvalidInput, SwarmError
from swarm_wire.names import suggest

Table = TypeVar("Table", bound=BaseModel)

_MAX_BYTES = 16 * 2**20
_NO_BREAK_SPACE = "\xa0"
_PLAIN_WORDS = {
    "list_type": 'should be a list, like ["a", "b"]',
    "dict_type": "should be a table",
    "model_type": "should be a table",
    "string_type": "should be text in quotes",
    "bool_type": "should be true or false, without quotes",
    "float_type": "should be a number, without quotes",
    "missing": "is missing",
    "int_type": "should be a whole number, without quotes",
}


def config_text(path: Path) -> str:
    """Empty if there is no such file."""
    try:
        text = read_text(path, _MAX_BYTES)
    except FileNotFoundError:
        return ""
    if _NO_BREAK_SPACE in text:  # Text copied from a web page has them, and nobody can see them.
        try:
            tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            return text.replace(_NO_BREAK_SPACE, " ")
    return text


def load_config(path: Path) -> SwarmConfig:
    return parse_config(config_text(path), path)


def parse_config(text: str, path: Path) -> SwarmConfig:
    try:
        data = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        last_line = f"at line {len(text.splitlines())}"
        problem = str(error).replace("at end of document", last_line)
        raise SwarmError(f"{path} is not valid TOML: {problem}") from None
    version = data.get("version")
    if isinstance(version, int) and version > schema.VERSION:
        raise SwarmError(
            f"{path} has format version {version} and this release reads {schema.VERSION}; "
            "upgrade Hive Swarm"
        )
    try:
        return validate(SwarmConfig, data)
    except InvalidInput as error:
        raise SwarmError(f"{path}: {error}") from None


def validate(table: type[Table], data: dict[str, Any]) -> Table:
    """Raises `InvalidInput` that names the first wrong key."""
    try:
        return table.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
    where = [part for part in first["loc"] if isinstance(part, str) and part != "[key]"]
    if first["type"] == "extra_forbidden":
        problem = f"no such key; {suggest(where[-1], _table_at(where[:-1]).model_fields)}"
    else:
        problem = _PLAIN_WORDS.get(first["type"], first["msg"].removeprefix("Value error, "))
    if first["type"] == "missing" and "prices" in where:
        problem += "; give input and output, and put a name that has a dot in quotes"
    raise InvalidInput(f"{'.'.join(where)}: {problem}" if where else problem)


def _table_at(where: list[str]) -> type[BaseModel]:
    match where:
        case ["broker"]:
            return BrokerConfig
        case ["broker", "nodes", _]:
            return NodeConfig
        case ["controller"]:
            return schema.ControllerConfig
        case ["dashboard"]:
            return DashboardConfig
        case ["observers", _]:
            return schema.ObserverConfig
        case ["agents", _]:
            return schema.AgentConfig
        case [*_, "api", "prices", _]:
            return schema.Price
        case [*_, "mcp_servers", _]:
            return schema.McpServer
        case [*_, "api"]:
            return schema.ApiConfig
        case _:
            return SwarmConfig
