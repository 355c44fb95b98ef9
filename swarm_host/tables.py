"""Reads plain data into the tables of `swarm.toml`, and says in one line what is wrong with it.

A table's annotations are its rules. Each function in an `Annotated` is given the value in turn, and
returns it, perhaps tidied, or raises `ValueError`. pydantic would do the same, but it would be a
sixth of every idle agent's memory.
"""

import re
from collections.abc import Callable, Sized
from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo

from swarm_wire.codec import mended
from swarm_wire.errors import InvalidInput
from swarm_wire.names import suggest

_EXPECTED: dict[type, str] = {
    list: 'a list, like ["a", "b"]',
    dict: "a table",
    str: "text in quotes",
    bool: "true or false, without quotes",
    float: "a number, without quotes",
    int: "a whole number, without quotes",
}


class Table(msgspec.Struct, frozen=True):
    """A rule that spans keys goes in `__post_init__`, which raises `ValueError`."""

    def given(self) -> dict[str, Any]:
        """What differs from the defaults, as data that `validate` would read."""
        return {
            name: _plain(value)
            for name, field in _fields(type(self)).items()
            if (value := getattr(self, name)) != _default(field)
        }


T = TypeVar("T", bound=Table)
Size = TypeVar("Size", bound=Sized)


@dataclass(frozen=True)
class First:
    """A rule that gets the value before its type is checked. Put it before any other."""

    rule: Callable[[Any], Any]


class WrongKey(InvalidInput):
    def __init__(self, where: tuple[str, ...], problem: str) -> None:
        key = ".".join(str(part)[:80] for part in where)
        super().__init__(f"{key}: {problem}" if where else problem)


def validate(table: type[T], data: dict[str, Any]) -> T:
    """Raises `InvalidInput` that names the first wrong key."""
    found: T = _read(table, data, ())
    return found


def word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def matching(pattern: str, expected: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text.strip()):
            raise ValueError(f"{text[:80]!r} is not {expected}")
        return text.strip()

    return check


def between(least: float, most: float) -> Callable[[float], float]:
    def check(number: float) -> float:
        if not least <= number <= most:
            raise ValueError(f"should be from {least} to {most}")
        return number

    return check


def at_most(most: int) -> Callable[[Size], Size]:
    def check(value: Size) -> Size:
        if len(value) > most:
            what = "characters" if isinstance(value, str) else "entries"
            raise ValueError(f"should have at most {most} {what}")
        return value

    return check


PathText = Annotated[str, matching(r"[^\x00-\x1f]+", "a path")]


def _read(kind: Any, value: Any, where: tuple[str, ...]) -> Any:
    try:
        return _convert(kind, value, where)
    except WrongKey:
        raise
    except (ValueError, OverflowError) as error:
        raise WrongKey(where, str(error)) from None


def _convert(kind: Any, value: Any, where: tuple[str, ...]) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        inner, *rules = parts
        if isinstance(rules[0], First):
            value = rules.pop(0).rule(value)
        value = _convert(inner, value, where)
        for rule in rules:
            value = rule(value)
        return value
    if origin in (Union, UnionType):
        (inner,) = (part for part in parts if part is not NoneType)
        return None if value is None else _convert(inner, value, where)
    if origin is Literal:
        if value not in parts or type(value) is not type(parts[0]):
            *others, last = map(repr, parts)
            raise ValueError(f"should be {', '.join(others)}{' or ' if others else ''}{last}")
        return value
    if origin is list:
        return [_entry(parts[0], item, number) for number, item in enumerate(_as(list, value), 1)]
    if origin is dict:
        return {
            _read(parts[0], key, (*where, str(key))): _read(parts[1], item, (*where, key))
            for key, item in _as(dict, value).items()
        }
    if issubclass(kind, Table):
        return _table(kind, _as(dict, value), where)
    return _as(kind, value)


def _entry(kind: Any, item: Any, number: int) -> Any:
    try:
        return _convert(kind, item, ())
    except ValueError as error:
        raise ValueError(f"entry {number}: {error}") from None


def _table(table: type[Table], data: dict[str, Any], where: tuple[str, ...]) -> Table:
    fields = _fields(table)
    required = [name for name, field in fields.items() if field.required]
    if unknown := [key for key in data if key not in fields]:
        key = unknown[0]
        dotted = required and isinstance(data[key], dict)  # TOML splits a bare name at its dots.
        mend = "put a name that has a dot in quotes" if dotted else suggest(str(key), fields)
        raise WrongKey((*where, str(key)), f"no such key; {mend}")
    if missing := [name for name in required if name not in data]:
        raise WrongKey((*where, missing[0]), f"is missing; give {' and '.join(required)}")
    return table(**{key: _read(fields[key].type, data[key], (*where, key)) for key in data})


def _as(kind: type, value: Any) -> Any:
    if kind is float and type(value) is int:
        return float(value)
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        raise ValueError(f"should be {_EXPECTED[kind]}")
    if isinstance(value, str) and mended(value) != value:
        raise ValueError("is not text; give UTF-8")
    return value


@cache
def _fields(table: type[Table]) -> dict[str, FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(table)}


def _default(field: FieldInfo) -> object:
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


def _plain(value: object) -> object:
    if isinstance(value, Table):
        return value.given()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return msgspec.to_builtins(value)
