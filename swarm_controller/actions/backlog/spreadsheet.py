"""Reads CSV as spreadsheets save it: finds the separator and the header."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from swarm_controller.actions.backlog import table
from swarm_controller.actions.backlog.items import MAX_ITEMS, Item
from swarm_controller.actions.backlog.table import Row
from swarm_wire.errors import InvalidInput

_SEP_LINE = re.compile(r'"?sep=([^\w\n"])"?[,;\t ]*$', re.IGNORECASE | re.MULTILINE)
_HEADER_WITHIN = 10
_NO_SEPARATOR = "\x1f"


def recognises(text: str) -> bool:
    if _SEP_LINE.match(text):
        return True
    if not (found := _find_header(text, ",;\t")):
        return False
    # A sentence in a list can have `name` or `title` between two commas too.
    separator, position = found
    *above, header = islice(_rows(text, separator), position + 1)
    columns = table.columns(header.cells)
    listed = any(re.match(r"\s*([-*+•]|\d+[.)]) ", row.cells[0]) for row in (*above, header))
    return not listed and (len(columns) > 1 or columns["title"] == [0])


def read(text: str, separators: str) -> Iterator[Item]:
    if declared := _SEP_LINE.match(text):
        separators, text = declared[1], text[declared.end() :]
    if found := _find_header(text, separators):
        separator, position = found
        rows = _all_rows(text, separator)
        above = "\n".join(" ".join(_filled(row)) for row in rows[:position])
        for item in table.read(rows[position], rows[position + 1 :]):
            yield replace(item, notes=(*item.notes, above))
    elif rows := _one_column(text, separators):
        named = "title" in table.columns(rows[0].cells)
        yield from table.read(rows.pop(0) if named else Row(0, ["title"]), rows)


def _find_header(text: str, separators: str) -> tuple[str, int] | None:
    """The separator and the position of a header with several columns."""
    for separator in separators:
        widest = 1
        with suppress(InvalidInput):  # Quotes look broken under the wrong separator.
            for position, row in enumerate(islice(_rows(text, separator), _HEADER_WITHIN)):
                found, width = table.columns(row.cells), len(_filled(row))
                if "title" in found and width > 1 and (width > widest or len(found) > 1):
                    return separator, position
                widest = max(widest, width)
    return None


def _one_column(text: str, separators: str) -> list[Row]:
    for separator in separators:
        try:
            rows = _all_rows(text, separator)
        except InvalidInput:
            continue
        split = [row for row in rows if len(_filled(row)) > 1]
        if not split and any(len(row.cells) > 1 for row in rows):
            return [Row(row.line, _filled(row)) for row in rows]
        for row in split:
            # The comma of a sentence has a space after it, and is not on every line.
            prose = all(cell.startswith(" ") for cell in row.cells[1:])
            if not prose or len(split) == len(rows) > 1:
                raise table.no_header(row.line)
    return _all_rows(text, _NO_SEPARATOR)


def _all_rows(text: str, separator: str) -> list[Row]:
    """Stops early to bound memory. The exact limit is checked on the items."""
    rows = _rows(text, separator)
    found = list(islice(rows, 2 * MAX_ITEMS))
    if extra := next(rows, None):
        raise InvalidInput(f"line {extra.line}: more than {MAX_ITEMS:,} items", "split the file")
    return found


def _rows(text: str, separator: str) -> Iterator[Row]:
    # Spaces are skipped only where a quote needs it, since `_one_column` goes by them.
    spaced = bool(re.search(f'{re.escape(separator)} +"', text))
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, strict=True, skipinitialspace=spaced
    )
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInput(
            f"line {line}: a cell is badly quoted or too long ({error})",
            'close its quotes, and write a quote within them as ""',
        ) from None


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row.cells if cell.strip()]
