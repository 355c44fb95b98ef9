"""Rows as CSV, in which a text stays a text."""

import csv
import dataclasses
import io
import unicodedata
from collections.abc import Sequence
from typing import Any

from swarm_host.terminal import one_line

_BEGIN_A_FORMULA = ("=", "+", "-", "@")


def as_csv(kind: type, rows: Sequence[Any]) -> str:
    """`rows` are of the dataclass `kind`, whose fields are the columns."""
    columns, text = [field.name for field in dataclasses.fields(kind)], io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(getattr(row, column)) for column in columns] for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = one_line(value)
    is_a_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(_BEGIN_A_FORMULA)
    return f"'{text}" if is_a_formula else text
