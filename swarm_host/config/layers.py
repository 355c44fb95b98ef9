"""Lays an agent's own table over what it inherits: `[defaults]`, or its role."""

from collections.abc import Mapping
from typing import Any

from swarm_host.config.harness_kind import HarnessKind
from swarm_host.config.harnesses import DEFAULT, HARNESSES


def over(inherited: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Its own keys win, within a table such as `env` too. It inherits nothing that its harness has
    no use for. Neither need be valid."""
    kind = harness_named_in(own) or harness_named_in(inherited) or DEFAULT
    others = {key for one in HARNESSES.values() for key in (*one.keys, *one.exclusive_keys)}
    unused = others - {*kind.keys, *kind.exclusive_keys}
    if harness_named_in(own):
        unused |= {"harness", *_meant_for_another(kind, harness_named_in(inherited) or DEFAULT)}
    merged = {key: value for key, value in inherited.items() if key not in unused}
    for key, value in own.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both_tables and value else value
    return merged


def _meant_for_another(kind: HarnessKind, theirs: HarnessKind) -> list[str]:
    """One maker's model is no other's, and one harness's program is no other's."""
    has_other_models = kind.credentials.providers != theirs.credentials.providers
    return ["model", "subagent_models"] * has_other_models + ["command"] * (kind is not theirs)


def harness_named_in(table: Mapping[str, Any]) -> HarnessKind | None:
    if name := table.get("harness"):
        return HARNESSES.get(str(name).strip().lower(), DEFAULT)
    return next((kind for kind in HARNESSES.values() if table.get(kind.implied_by or "")), None)
