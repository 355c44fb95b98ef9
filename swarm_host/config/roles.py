"""What of an agent's table follows it to another hive, and what that hive must give it."""

from collections.abc import Iterator, Mapping
from typing import Any

from swarm_host.config.harnesses import DEFAULT
from swarm_host.config.schema import AgentConfig
from swarm_wire.agent_role import PORTABLE, Role

_CHANGE_NO_WORK = ("harness_dir", "grace_seconds", "keep_warm_seconds")
_BY_ENTRY = ("env", "mcp_servers")


def role_of(agent: AgentConfig) -> Role:
    given = agent.run_keys() | ({} if agent.kind is DEFAULT else {"harness": agent.kind.name})
    stays = {key: one for key, one in given.items() if key not in (*PORTABLE, *_CHANGE_NO_WORK)}
    return Role({key: given[key] for key in PORTABLE if key in given}, tuple(_names(stays)))


def lacking(role: Role, table: Mapping[str, Any]) -> list[str]:
    """Of `role.needs`. A hive that sets a key, even to nothing, has made its own choice."""
    given = set(_names(table))
    return [need for need in role.needs if given.isdisjoint((need, need.partition(".")[0]))]


def _names(table: Mapping[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        yield from (f"{key}.{name}" for name in value) if key in _BY_ENTRY and value else [key]
