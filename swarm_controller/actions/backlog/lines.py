"""Splits Markdown into lines, marks fenced code, and drops comments and front matter."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from swarm_wire.errors import InvalidInput

_MAX_LINES = 500_000
_FRONT_MATTER = re.compile(
    r"\s*(---|\+\+\+) *\n(?=(?:#.*\n)?[\w-]+ *[:=])(?s:.*?)\n(?:\1|\.\.\.) *$", re.MULTILINE
)
_FENCE = re.compile(r"\s*((?:[-*+•]|\d+[.)])\s+)?(`{3,}(?=[^`]*$)|~{3,}(?=[^~]*$))")
_SPAN_OR_COMMENT = re.compile(r"`[^`]*`|<!--.*?(?:(-->)|$)")


class Line(NamedTuple):
    number: int
    text: str
    fence: int | None = None
    """In fenced code, the indent of the fence."""

    @property
    def indent(self) -> int:
        return _indent_of(self.text) if self.fence is None else self.fence


def _indent_of(text: str) -> int:
    return len(text[: len(text) - len(text.lstrip())].expandtabs(4))


def split_lines(text: str) -> Iterator[Line]:
    # Millions of short lines fit in a file, and would take a gigabyte here.
    if text.count("\n") > _MAX_LINES:
        raise InvalidInput(f"there are more than {_MAX_LINES:,} lines", "split the file")
    if front := _FRONT_MATTER.match(text):
        text = "\n" * front[0].count("\n") + text[front.end() :]
    numbered = enumerate(map(str.rstrip, text.split("\n")), 1)
    blank = True
    for number, line in numbered:
        if fence := _FENCE.match(line):
            indent = len(line[: fence.start(2)].expandtabs(4))
            yield Line(number, line, None if fence[1] else indent)
            yield from _code(number, fence[2], indent, numbered)
        elif kept := _uncommented(number, line, numbered):
            yield Line(number, kept)
        elif not line and not blank:
            yield Line(number, "")
        blank = not line


def _code(start: int, fence: str, indent: int, rest: Iterator[tuple[int, str]]) -> Iterator[Line]:
    for number, line in rest:
        yield Line(number, line, indent)
        closes = line.lstrip().startswith(fence) and not line.lstrip().strip(fence[0])
        if closes and _indent_of(line) < indent + 4:
            return
    raise InvalidInput(f"line {start}: the code fence is never closed", f"end it with {fence}")


def _uncommented(start: int, line: str, rest: Iterator[tuple[int, str]]) -> str:
    kept = []
    while "<!--" in line:
        comments = [found for found in _SPAN_OR_COMMENT.finditer(line) if found[0][0] == "<"]
        line = _SPAN_OR_COMMENT.sub(lambda found: found[0] if found[0][0] == "`" else "", line)
        if not comments or comments[-1][1]:
            break
        kept.append(line)
        closing = next((text for _, text in rest if "-->" in text), None)
        if closing is None:
            raise InvalidInput(
                f"line {start}: the comment is never closed",
                "end it with -->, or put the <!-- in backticks",
            )
        line = closing.partition("-->")[2]
    return "".join((*kept, line)).rstrip()
