"""Plain aligned columns, which read the same in a terminal and through a pipe."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from rich.cells import cell_len

from swarm_host.terminal import one_line


def table(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    """A column that is empty in every row is left out."""
    columns = [
        [title, *(one_line(str(cell or "")) for cell in cells)]
        for title, *cells in zip(heading, *rows, strict=True)
        if any(cells)
    ]
    widths = [max(map(cell_len, column)) for column in columns]
    return [
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
        ).rstrip()
        for line in zip(*columns, strict=True)
    ]


def local_time(moment: datetime, *, zone: bool = False) -> str:
    with suppress(OverflowError, ValueError):  # An agent can publish any time.
        moment = moment.astimezone()
    return moment.strftime("%Y-%m-%d %H:%M:%S" + " %Z" * zone)


def cut(text: str, most: int = 200) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
