"""Reads plain data into a table of `swarm.toml`, and says in one line what is wrong with it.

msgspec checks the types and the bounds. A function in a key's `Annotated` is first given its text,
and returns it tidied or raises `ValueError`.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo

from swarm_wire.agent_inference import Effort
from swarm_wire.codec import encodable
from swarm_wire.errors import InvalidInput
from swarm_wire.names import suggest

_EXPECTED: dict[object, str] = {
    list: 'a list, like ["a", "b"]',
    str: "text in quotes",
    Effort: "text in quotes",
    bool: "true or false, without quotes",
    float: "a number, without quotes",
    int: "a whole number, without quotes",
}


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A rule that spans keys goes in `__post_init__`, which raises `ValueError`."""

    def given(self) -> dict[str, Any]:
        """What differs from the defaults, as data that `validate` would read."""
        return {
            name: _plain(value)
            for name, field in _fields(type(self)).items()
            if (value := getattr(self, name)) != default_of(field)
        }


T = TypeVar("T", bound=Table)


def validate(table: type[T], data: dict[str, Any]) -> T:
    """Raises `InvalidInput` that names the first wrong key."""
    try:
        return msgspec.convert(_tidied(table, data), table)
    except ValueError as error:
        raise _explain(table, data, error, "") from None


def check_keys(table: type[Table], data: dict[str, Any], where: str) -> None:
    """As `validate`, but each key by itself, for data that is only a part of a table."""
    if wrong := _wrong_key(_fields(table), data, where):
        raise wrong
    for key, kind, value in _parts(table, data):
        try:
            msgspec.convert(_tidied(kind, value), kind)
        except ValueError as error:
            raise _explain(kind, value, error, f"{where}.{key}") from None


def word(text: str) -> str:
    return text.strip().lower()


def matching(pattern: str, expected: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text.strip()):
            raise ValueError(f"{text[:80]!r} is not {expected}")
        return text.strip()

    return check


def no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("a NUL character cannot be passed to a program")
    return text


Text = Annotated[str, no_nul]
PathText = Annotated[str, matching(r"[^\x00-\x1f]+", "a path")]


def default_of(field: FieldInfo) -> object:
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


def unwrapped(kind: Any) -> tuple[Any, list[Any]]:
    """A key's type without its `| None`, and what its `Annotated` adds."""
    if get_origin(kind) in (Union, UnionType):
        kind = get_args(kind)[0]
    bare, *rules = get_args(kind) if get_origin(kind) is Annotated else (kind,)
    return bare, rules


def _tidied(kind: Any, value: Any) -> Any:
    bare, rules = unwrapped(kind)
    if isinstance(value, str):
        if encodable(value) != value:
            raise ValueError("is not text; give UTF-8")
        for rule in filter(callable, rules):
            value = rule(value)
    parts = {key: _tidied(part_kind, part) for key, part_kind, part in _parts(bare, value)}
    if not parts:
        return value
    if get_origin(bare) is dict:
        return {_tidied(get_args(bare)[0], key): part for key, part in parts.items()}
    return {**value, **parts} if isinstance(value, Mapping) else list(parts.values())


def _parts(bare: Any, value: Any) -> Iterator[tuple[Any, Any, Any]]:
    """The key or the number of each part of `value`, its type, and the part."""
    if get_origin(bare) is list and isinstance(value, list | tuple | set | frozenset):
        yield from ((number, get_args(bare)[0], item) for number, item in enumerate(value, 1))
    elif get_origin(bare) is dict and isinstance(value, Mapping):
        yield from ((key, get_args(bare)[1], item) for key, item in value.items())
    elif isinstance(value, Mapping) and (fields := _fields(bare)):
        yield from ((key, fields[key].type, item) for key, item in value.items() if key in fields)


def _explain(kind: Any, value: Any, error: ValueError, where: str) -> InvalidInput:
    """msgspec does not say which key of a dict is wrong, so this tries each part by itself."""
    bare, rules = unwrapped(kind)
    if isinstance(value, Mapping) and (wrong := _wrong_key(_fields(bare), value, where)):
        return wrong
    for key, part_kind, part in _parts(bare, value):
        step = f".{str(key)[:80]}" if isinstance(value, Mapping) else f": entry {key}"
        its_key = [(get_args(bare)[0], key)] if get_origin(bare) is dict else []
        for one_kind, one in (*its_key, (part_kind, part)):
            try:
                msgspec.convert(_tidied(one_kind, one), one_kind)
            except ValueError as inner:
                return _explain(one_kind, one, inner, where + step)
    if isinstance(error, msgspec.ValidationError) and not error.__cause__:
        return _refusal(where, _expected(bare, rules, wrong_type=", got `" in str(error)))
    if isinstance(ours := error.__cause__ or error, InvalidInput):
        return _refusal(where, ours.problem, ours.mend)
    return _refusal(where, str(error))


def _wrong_key(
    fields: dict[str, FieldInfo], data: Mapping[str, Any], where: str
) -> InvalidInput | None:
    required = [name for name, field in fields.items() if field.required]
    if unknown := [key for key in data if fields and key not in fields]:
        key = unknown[0]
        dotted = required and isinstance(data[key], dict)  # TOML splits a bare name at its dots.
        mend = "put a name that has a dot in quotes" if dotted else suggest(str(key), fields)
        return _refusal(f"{where}.{str(key)[:80]}", "no such key", mend)
    if missing := [name for name in required if name not in data]:
        return _refusal(f"{where}.{missing[0]}", "is missing", f"give {' and '.join(required)}")
    return None


def _expected(bare: Any, rules: list[Any], *, wrong_type: bool) -> str:
    if get_origin(bare) is Literal:
        *others, last = map(repr, get_args(bare))
        return f"should be {', '.join(others)}{' or ' if others else ''}{last}"
    bound = next((rule for rule in rules if isinstance(rule, msgspec.Meta)), None)
    if wrong_type or bound is None:
        return f"should be {_EXPECTED.get(get_origin(bare) or bare, 'a table')}"
    if bound.max_length:
        what = "characters" if bare is str else "entries"
        return f"should have at most {bound.max_length} {what}"
    return f"should be from {bound.ge} to {bound.le}"


def _refusal(where: str, problem: str, mend: str | None = None) -> InvalidInput:
    return InvalidInput(f"{where.removeprefix('.')}: {problem}" if where else problem, mend)


@cache
def _fields(kind: Any) -> dict[str, FieldInfo]:
    """Empty unless it is a table."""
    is_table = isinstance(kind, type) and issubclass(kind, Table)
    return {field.name: field for field in msgspec.structs.fields(kind)} if is_table else {}


def _plain(value: object) -> object:
    if isinstance(value, Table):
        return value.given()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return msgspec.to_builtins(value)
