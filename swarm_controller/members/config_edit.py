"""Edits the text of `swarm.toml`, keeping its comments and its layout."""

import codecs
import stat
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Comment, Table, Whitespace

from swarm_host.config.schema import VERSION
from swarm_host.files import write_text

NEW_FILE = f"""\
# The members of this swarm, and how its local agents run.
# After an edit, run `swarm-controller apply`.
version = {VERSION}
"""


def with_member(text: str, group: str, name: str, fields: dict[str, Any]) -> str:
    text = text or NEW_FILE
    appended = f"{text.rstrip()}\n\n{tomlkit.dumps({group: {name: fields}})}"
    try:
        tomllib.loads(appended)  # Many times quicker than tomlkit.
    except tomllib.TOMLDecodeError:  # The group is an inline table.
        document: Any = tomlkit.parse(text)
        document[group][name] = fields
        return tomlkit.dumps(document)
    return appended


def with_public_key(text: str, group: str, name: str, key: str | None) -> str:
    document: Any = tomlkit.parse(text)
    if key:
        document[group][name]["public_key"] = key
    else:
        del document[group][name]["public_key"]
    return tomlkit.dumps(document)


def with_tables_of(other: str, text: str, names: Iterable[str]) -> str:
    """`text`, but with those tables as `other` has them, or lacks them."""
    document, source = tomlkit.parse(text), tomlkit.parse(other)
    for name in names:
        if document.get(name) != source.get(name):
            document.pop(name, None)
            if name in source:
                document[name] = source[name].unwrap()
    return tomlkit.dumps(document)


def without_member(text: str, group: str, name: str) -> str:
    document = tomlkit.parse(text)
    members: Any = document[group]
    table = members[name]
    if isinstance(table, Table) and (trailing := _trailing_comments(table)):
        # To the parser these belong to the table; to a reader, to whatever comes next.
        marker = f"removed-{id(table)}"
        members[name] = tomlkit.table().add(marker, True)
        lines = tomlkit.dumps(document).splitlines(keepends=True)
        at = next(number for number, line in enumerate(lines) if marker in line)
        return "".join([*lines[: at - 1], trailing, "".join(lines[at + 1 :]).lstrip("\n")])
    del members[name]
    return tomlkit.dumps(document)


def save(path: Path, text: str) -> None:
    """Keeps the file's permissions, its byte-order mark and its line endings."""
    if not path.exists():
        return write_text(path, text)
    old = path.read_bytes()
    text = text.replace("\n", "\r\n") if b"\r\n" in old else text
    text = "\ufeff" + text if old.startswith(codecs.BOM_UTF8) else text
    return write_text(path, text, stat.S_IMODE(path.stat().st_mode))


def _trailing_comments(table: Table) -> str:
    tail: list[str] = []
    for _, item in reversed(table.value.body):
        if isinstance(item, Table) and not tail:
            return _trailing_comments(item)
        if not isinstance(item, Comment | Whitespace):
            break
        tail.insert(0, item.as_string())
    return "".join(tail).lstrip("\n")
