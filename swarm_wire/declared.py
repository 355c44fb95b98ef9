"""How a field of an agent's keys is declared, so that its command, route and checks follow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

D = TypeVar("D")


@dataclass(frozen=True, kw_only=True)
class Setting:
    """For a field of `AgentInference`. It gets `set-<field>` as a command and as a route."""

    summary: str
    takes: Any
    """The type that a program or a request gives."""
    parse: Callable[[Any], object]
    """Returns what to store, or raises `InvalidInput`."""
    argument: str
    """What the command calls its value."""
    argument_help: str | None = None
    choices: tuple[str, ...] = ()
    """For the shell to complete."""
    from_text: Callable[[str], object] | None = None
    """For a value that is not typed as it is given. With None as its result, the field is unset."""
    warning: Callable[[Any], str | None] = lambda _: None
    """For a value that is allowed, and may be a slip."""


@dataclass(frozen=True)
class Limit:
    """For a field of `AgentControl`. It becomes an option of `set-limits`."""

    help: str
    swarm_wide: bool = False


def declared(schema: type[msgspec.Struct], kind: type[D]) -> dict[str, D]:
    """By field, what its `Annotated` holds of that kind."""
    return {
        name: found
        for name, annotation in schema.__annotations__.items()
        for found in getattr(annotation, "__metadata__", ())
        if isinstance(found, kind)
    }
