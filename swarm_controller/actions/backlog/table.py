"""Reads rows under a header, from a spreadsheet or a Markdown table."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from swarm_controller.actions.backlog.items import Item
from swarm_wire.errors import InvalidInput

# Where a table has several names of one kind, the earliest here wins.
_NAMES = {
    "title": "title summary task tasks tasktitle taskname subject todo name",
    "body": "body description taskdescription details detail notes note",
    "id": "id key taskid issuekey issueid",
    "after": "after dependson depends dependencies blockedby predecessors",
    "budget": "budget budgetusd budgetinusd",
    "status": "status state",
    "done": "done completed",
}
_DONE = re.compile(
    r"\W*(done|closed|completed?|finished|resolved|fixed|cancell?ed|won.?t ?(do|fix))\W*"
    r"|\[x\]|[x✓✔✅☑]\ufe0f?"
)
_OPEN = ("", "open", "todo", "to do", "no", "false")
_NOTHING = ("", "-", "\N{EN DASH}", "—", "none", "n/a")


class Row(NamedTuple):
    line: int
    cells: list[str]


def columns(header: list[str]) -> dict[str, list[int]]:
    """Where each kind of column is. With no title column, the description is the title."""
    names = [re.sub(r"[\W_]", "", _fold(cell)) for cell in header]
    found = {
        kind: [
            at for synonym in synonyms.split() for at, name in enumerate(names) if name == synonym
        ]
        for kind, synonyms in _NAMES.items()
    }
    if not found["title"] and found["body"] and "description" in names[found["body"][0]]:
        found["title"] = [found["body"].pop(0)]
    return {kind: places for kind, places in found.items() if places}


def read(header: Row, rows: list[Row]) -> Iterator[Item]:
    names = [" ".join(cell.split()) for cell in header.cells]
    found = columns(names)
    if "title" not in found:
        raise no_header(header.line)
    ids = {
        cell.strip()
        for row in rows
        for at in found.get("id", [])[:1]
        for cell in row.cells[at:][:1]
    }
    for row in rows:
        cells = {at: cell.strip() for at, cell in enumerate(row.cells) if cell.strip()}
        if cells and row.cells != header.cells:
            yield _item(f"line {row.line}", cells, names, found, ids)


def no_header(line: int) -> InvalidInput:
    return InvalidInput(
        f"line {line}: there are several columns, and none is called title",
        "put a header such as `title,description` above them",
    )


def _item(
    place: str, cells: dict[int, str], names: list[str], found: dict[str, list[int]], ids: set[str]
) -> Item:
    if max(cells) >= len(names):
        raise InvalidInput(
            f"{place}: {max(cells) + 1} cells, but the header has {len(names)}",
            "name every column, and quote a cell that holds the separator",
        )

    def take(kind: str) -> str:
        return cells.pop(found[kind][0], "") if kind in found else ""

    title, body, name, budget, status, tick = map(
        take, ("title", "body", "id", "budget", "status", "done")
    )
    if not title:
        raise InvalidInput(f"{place}: the row has no title", "give it one, or delete the row")
    if title.lower().rstrip(":") in ("total", "totals", "subtotal", "grand total", "sum"):
        raise InvalidInput(f"{place}: {title!r} looks like a sum", "delete the row, or reword it")
    done = tick.lower() in ("yes", "y", "true", "1") or any(
        _DONE.fullmatch(_fold(cell)) for cell in (status, tick)
    )
    after = [each for at in found.get("after", []) for each in _ids(cells.pop(at, ""), ids)]
    others = "\n".join(f"{names[at] or f'Column {at + 1}'}: {cell}" for at, cell in cells.items())
    states = [pair for pair in (("status", status), ("done", tick)) if _fold(pair[1]) not in _OPEN]
    return Item(
        place,
        title,
        "\n\n".join(filter(None, (body, others))),
        done,
        notes=tuple(f"{names[found[kind][0]]}: {cell}" for kind, cell in states),
        id=name or None,
        after=tuple(dict.fromkeys(after)),
        budget_usd=_dollars(place, budget),
    )


def _fold(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).casefold()


def _ids(cell: str, known: set[str]) -> Iterator[str]:
    for part in map(str.strip, [cell] if cell in known else re.split(r"[,;|\n]", cell)):
        if part and part in known:
            yield part
        elif part.lower() not in _NOTHING:
            yield from (word for word in part.split() if word not in ("and", "&"))


def _dollars(place: str, cell: str) -> float | None:
    amount = re.sub(r"\A(us\$|usd|\$)|(usd|\$)\Z", "", _fold(cell)).strip()
    if amount in _NOTHING:
        return None
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", amount):
        raise InvalidInput(
            f"{place}: the budget {cell!r} may have thousands or decimals",
            "write it with two decimals or with no separator, as in 1.25 or 1250",
        )
    if re.fullmatch(r"\d{1,9}([.,]\d*)?(e[+-]0\d)?|[.,]\d+", amount):
        return float(amount.replace(",", "."))
    if grouped := re.fullmatch(r"(\d{1,3}([.,'\s])\d{3}(?:\2\d{3})?)(?:(?!\2)[.,](\d+))?", amount):
        return float(f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}")
    raise InvalidInput(
        f"{place}: the budget {cell[:40]!r} is not an amount in dollars", "write it like 5 or $5.50"
    )
