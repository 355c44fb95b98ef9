"""Reads the JSON of `gh issue list`."""

import json
import re
from collections.abc import Iterator

import msgspec

from swarm_controller.actions.backlog.items import Item
from swarm_wire.errors import InvalidInput

_MEND = "make the file with `gh issue list --json number,title,body,url,state,labels`"


class _Issue(msgspec.Struct):
    title: str
    number: int | None = None
    body: str | None = None
    url: str | None = None
    state: str | None = None
    closed: bool | None = None


def recognises(text: str) -> bool:
    return bool(re.match(r'\s*(\[\s*[{"]|\{\s*"|\[\s*\]\s*\Z)', text))


def read(text: str) -> Iterator[Item]:
    try:
        entries = json.loads(text)
    except json.JSONDecodeError as error:
        raise InvalidInput(f"line {error.lineno}: not JSON ({error.msg})", _MEND) from None
    except (ValueError, RecursionError):
        raise InvalidInput("the JSON has a number too long or is nested too deep", _MEND) from None
    if not isinstance(entries, list):
        raise InvalidInput("the JSON is not an array", _MEND)
    # gh writes one line, so an item's position says more than its line.
    for position, entry in enumerate(entries, 1):
        yield _item(f"item {position}", entry)


def _item(place: str, entry: dict[str, object]) -> Item:
    try:
        issue = msgspec.convert(entry, _Issue, strict=False)
        msgspec.json.encode(entry)  # Refuses half of a surrogate pair.
        others = [
            f"{name[:1].upper()}{name[1:]}: {shown}"
            for name, value in sorted(entry.items())
            if name not in _Issue.__struct_fields__ and (shown := _show(value))
        ]
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise InvalidInput(f"{place}: {error}", _MEND) from None
    number = "" if issue.number is None else f"#{issue.number}"
    url = (issue.url or "").strip()
    source = [f"Issue: {url or number}"] if url or number else []
    return Item(
        place,
        issue.title,
        (issue.body or "").replace("\r\n", "\n").strip("\n").rstrip(),
        done=bool(issue.closed) or (issue.state or "").strip().lower() in ("closed", "merged"),
        notes=("\n".join(source + others),),
        identity=(url,) if url else (number, issue.title),
    )


def _show(value: object) -> str:
    """Labels, people and milestones are shown by their names."""
    if isinstance(value, list):
        return ", ".join(filter(None, map(_show, value)))
    if isinstance(value, dict):
        names = (value.get(field) for field in ("login", "name", "title", "body"))
        return _show(next(filter(None, names), list(value.values())))
    return "" if value is None else str(value).strip()
