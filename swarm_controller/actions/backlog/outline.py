"""Sorts the lines of Markdown into sections, list entries, tables and other text.

A CommonMark parser would misread lists as people type them. It knows neither `•` nor a bare `[ ]`,
takes an indented list for code, and makes a bullet two spaces under `1.` an item of its own.
"""

import re
from dataclasses import dataclass, field

from swarm_controller.actions.backlog.lines import Line
from swarm_controller.actions.backlog.table import Row
from swarm_wire.errors import InvalidInput

_MARKER = re.compile(
    r"\s*(?:(?P<bullet>[-*+\u2013—](?:\s+|$)|[•◦▪●‣·]\s*|[-*+](?=\[|[^\W\d_][^*]*$))"
    r"|(?P<number>\(?\d{1,9}[.)](?:\s+|$|(?=[^\W\d_]{2}))))?"
    r"(?P<box>\[\s{0,2}(?P<tick>[xX✓✔])?\s?\](?![(\[])|☐|(?P<ticked>[☑☒✅✓✔])\ufe0f?)?\s*"
)
_HEADING = re.compile(r"(#{1,6})\s+(.+)")
_RULE = re.compile(r"([-=*_])(?: ?\1){2,}")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|:\s]+$")
_LABEL_LEVEL = 7


@dataclass(eq=False)
class Section:
    line: int
    name: str = ""
    level: int = 0
    parent: "Section | None" = None
    text: list[Line] = field(default_factory=list)
    entries: list[list[Line]] = field(default_factory=list)
    tables: list[list[Line]] = field(default_factory=list)

    def lineage(self) -> list["Section"]:
        return [*self.parent.lineage(), self] if self.parent else [self]


def marker_of(line: Line) -> re.Match[str] | None:
    found = _MARKER.match(line.text)
    real = line.fence is None and found and found.lastgroup and not _is_rule(line)
    return found if real else None


def row_of(line: Line) -> Row:
    cells = re.split(r"(?<!\\)\|", re.sub(r"^\||(?<!\\)\|$", "", line.text.strip()))
    return Row(line.number, [re.sub(r"<br ?/?>", "\n", cell.replace("\\|", "|")) for cell in cells])


def outline(lines: list[Line], plain: bool = False) -> list[Section]:
    """With `plain`, a line needs no marker to start an entry."""
    sections = [Section(1)]
    entry: list[Line] = []
    at = 0
    while at < len(lines):
        line, section = lines[at], sections[-1]
        ahead = lines[at + 1 : at + 3]
        joined = at > 0 and bool(lines[at - 1].text) and not _is_heading_or_rule(lines[at - 1])
        at += 1
        if line.fence is not None or not line.text or (entry and _is_under(line, entry[0])):
            (entry or section.text).append(line)
        elif _is_rule(line):
            entry = []
        elif marker_of(line):
            section.entries.append(entry := [line])
        elif "|" in line.text and ahead and _TABLE_RULE.match(ahead[0].text):
            entry = []
            section.tables.append([line])
            while at < len(lines) and "|" in lines[at].text and not marker_of(lines[at]):
                section.tables[-1].append(lines[at])
                at += 1
        elif heading := _heading(line, ahead, joined, entry, plain):
            entry = []
            level, name = heading
            parent = [each for each in section.lineage() if each.level < level][-1]
            if level == _LABEL_LEVEL and parent.name:
                name = f"{parent.name} > {name}"
            sections.append(Section(line.number, name, level, parent))
        elif plain:
            section.entries.append(entry := [line])
        elif entry and joined:
            entry.append(line)
        else:
            entry = []
            section.text.append(line)
    return sections


def _is_rule(line: Line) -> bool:
    return bool(_RULE.fullmatch(line.text.strip()))


def _is_heading_or_rule(line: Line) -> bool:
    return _is_rule(line) or bool(_HEADING.match(line.text.strip()))


def _is_under(line: Line, first: Line) -> bool:
    depth = line.indent - first.indent
    if depth == 1 and (inner := marker_of(line)) and (outer := marker_of(first)):
        if inner["number"] and outer["number"]:
            return False  # Numbers may be aligned on the right.
        if inner[0].strip()[0] == outer[0].strip()[0]:
            raise InvalidInput(
                f"line {line.number}: one space of indent may mean a task or a detail",
                f"align it with line {first.number}, or indent it by two",
            )
    return depth > 0


def _heading(
    line: Line, ahead: list[Line], joined: bool, entry: list[Line], plain: bool
) -> tuple[int, str] | None:
    """Its level and name. A label such as `Backend:` above a list is the lowest heading."""
    text = line.text.strip()
    if found := _HEADING.match(text):
        return len(found[1]), re.sub(r"\s#+$", "", found[2]).strip()
    if not joined and ahead and re.fullmatch("={3,}|-{3,}", ahead[0].text.strip()):
        return (1 if "=" in ahead[0].text else 2), text
    following = next((each for each in ahead if each.text), None)
    if following is None or following.fence is not None or len(text) > 60:
        return None
    marked = text.endswith(":") or (text.startswith("**") and text.endswith("**"))
    if plain:
        is_label = text.endswith(":") and following.indent <= line.indent
    elif not marker_of(following):
        is_label = False
    elif not joined:
        is_label = not text.endswith((".", "!", "?"))
    elif entry:
        is_label = line.indent < entry[0].indent or (marked and following.indent <= entry[0].indent)
    else:
        is_label = False
    return (_LABEL_LEVEL, text.strip("*:# ")) if is_label else None
