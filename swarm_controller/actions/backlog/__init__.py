"""Reads a list of tasks: Markdown, plain text, CSV, or the JSON of `gh issue list`."""

import re
from collections.abc import Iterable
from pathlib import Path

from swarm_controller.actions.backlog import issues, markdown, spreadsheet
from swarm_controller.actions.backlog.items import COLOURS, Backlog, Item, collect
from swarm_host.files import read_text
from swarm_wire.errors import InvalidInput, SwarmError

__all__ = ["MAX_BYTES", "Backlog", "parse_backlog", "read_backlog"]

MAX_BYTES = 16 * 1024 * 1024
_FORMATS = "give a Markdown list, a CSV file or the JSON of `gh issue list`"


def read_backlog(path: Path) -> Backlog:
    try:
        text = read_text(path, MAX_BYTES)
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}", _FORMATS) from None
    except SwarmError as error:
        raise InvalidInput(error.problem, error.mend or "split it") from None
    try:
        return parse_backlog(text, path.suffix)
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error.problem}", error.mend) from None


def parse_backlog(text: str, suffix: str = "") -> Backlog:
    """A known suffix decides the format. Otherwise the text does."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    text = COLOURS.sub("", text)
    if binary := re.search("[\0\ud800-\udfff]", text):
        line = text.count("\n", 0, binary.start()) + 1
        raise InvalidInput(f"line {line}: not UTF-8 text", "save the file as UTF-8")
    backlog = collect(_read(text, suffix.lower()))
    if not backlog.drafts and not backlog.skipped:
        raise InvalidInput("there are no tasks in it", _FORMATS)
    return backlog


def _read(text: str, suffix: str) -> Iterable[Item]:
    if suffix in (".md", ".txt") or not text.strip():
        return markdown.read(text)
    if suffix in (".csv", ".tsv"):
        return spreadsheet.read(text, "\t" if suffix == ".tsv" else ",;\t")
    if suffix == ".json" or issues.recognises(text):
        return issues.read(text)
    if spreadsheet.recognises(text):
        return spreadsheet.read(text, ",;\t")
    return markdown.read(text)
