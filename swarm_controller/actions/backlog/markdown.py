"""Finds the tasks in Markdown or plain text: its list entries, or else its headings or lines."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from swarm_controller.actions.backlog import table
from swarm_controller.actions.backlog.items import Item
from swarm_controller.actions.backlog.lines import Line, split_lines
from swarm_controller.actions.backlog.outline import Section, marker_of, outline, row_of
from swarm_wire.errors import InvalidInput

_STRUCK = re.compile(r"~~((?:(?!~~).)+)~~[.!]?(?: ?\([^()]*\))?")
_UNFINISHED = re.compile(r"(,|\b(a|an|the|and|or|of|to|for|with|from|that))$")
_SENTENCE_END = (".", "!", "?")


def read(text: str) -> Iterator[Item]:
    lines = list(split_lines(text))
    sections = outline(lines)
    listed = any(section.entries for section in sections)
    if listed or any(section.tables for section in sections):
        _keep_task_tables(sections, listed)
    elif not _make_headings_entries(sections):
        sections = outline(lines, plain=True)
    notes = _notes(sections)
    paths = defaultdict(set)
    for section in sections:
        paths[section.name].add(_path(section))
    for section in sections:
        context = _path(section) if len(paths[section.name]) > 1 else section.name
        shared = tuple(notes[each] for each in section.lineage() if each in notes)
        for item in _items(section):
            yield replace(item, heading=section.name, context=context, notes=item.notes + shared)


def _items(section: Section) -> Iterator[Item]:
    headers = {lines[0] for lines in section.tables}
    for block in sorted(section.entries + section.tables):
        if block[0] in headers:
            yield from table.read(row_of(block[0]), [row_of(line) for line in block[2:]])
        elif item := _item(block):
            yield item


def _path(section: Section) -> str:
    return " > ".join(each.name for each in section.lineage() if each.name)


def _keep_task_tables(sections: list[Section], listed: bool) -> None:
    """Makes text of the other tables. Beside a list, a column `Name` is too little to go by."""

    def has_tasks(lines: list[Line]) -> bool:
        header = row_of(lines[0]).cells
        titles = [header[at].lower() for at in table.columns(header).get("title", [])]
        return any(not listed or re.search("task|title|summary|to.?do", name) for name in titles)

    if listed or any(has_tasks(lines) for section in sections for lines in section.tables):
        for section in sections:
            section.text += [
                line for each in section.tables if not has_tasks(each) for line in each
            ]
            section.text.sort()
            section.tables = list(filter(has_tasks, section.tables))


def _make_headings_entries(sections: list[Section]) -> bool:
    """For a file with no list. False if its lines are the tasks."""
    parents = {section.parent for section in sections}
    leaves = [section for section in sections[1:] if section not in parents]
    written = [[line.text for line in leaf.text if line.text] for leaf in leaves]
    prose = [any(text.endswith(_SENTENCE_END) for text in texts) for texts in written if texts]
    if len(leaves) < 2 and not any(prose):
        return False
    if len(leaves) < 2 or not all(prose):
        unclear = next(leaf for leaf, texts in zip(leaves, written, strict=True) if texts)
        raise InvalidInput(
            f"line {unclear.line}: the task may be this heading, or each line under it",
            "start each task with `- `",
        )
    for leaf in leaves:
        assert leaf.parent
        # The blank line keeps the text out of the title.
        leaf.parent.entries.append([Line(leaf.line, leaf.name), Line(leaf.line, ""), *leaf.text])
        leaf.text = []
    return True


def _notes(sections: list[Section]) -> dict[Section, str]:
    """Text outside the tasks goes to those of its section, or of the nearest that has any."""
    used = {each for one in sections if one.entries or one.tables for each in one.lineage()}
    notes = defaultdict(list)
    for section in sections:
        if text := _dedent(section.text):
            owner = next((each for each in section.lineage()[::-1] if each in used), section)
            notes[owner].append(text if owner is section else f"{section.name}:\n{text}")
    return {section: "\n\n".join(texts) for section, texts in notes.items()}


def _item(entry: list[Line]) -> Item | None:
    first, *rest = entry
    marker = marker_of(first)
    title = [first.text[marker.end() if marker else 0 :]]
    if not title[0]:
        rest = [line for line in rest if line.text]
        if not rest:
            return None
        first = rest.pop(0)
        title = [first.text]
    for before, line in zip([first, *rest], rest, strict=False):
        if not _wraps(before.text, line):
            break
        title.append(line.text)
    whole = " ".join(" ".join(title).split())
    struck = _STRUCK.fullmatch(whole)
    return Item(
        f"line {entry[0].number}",
        struck[1] if struck else whole,
        _dedent(rest[len(title) - 1 :], lazy=bool(marker)),
        done=bool(struck or (marker and (marker["tick"] or marker["ticked"]))),
    )


def _wraps(before: str, line: Line) -> bool:
    """Whether a line goes on with the title's sentence. A re-wrapped title must keep its key."""
    if not line.text or line.fence is not None or marker_of(line):
        return False
    word = line.text.split()[0]
    if line.text.endswith("~~") and line.text.count("~~") == 1:
        return True
    if before.endswith((*_SENTENCE_END, ":")) or word.endswith(":") or word[0] in "|>#":
        return False
    full = len(before) + 1 + len(word) > (72 if word[0].isupper() else 40)
    return full or bool(_UNFINISHED.search(before))


def _dedent(lines: list[Line], lazy: bool = False) -> str:
    """With `lazy`, lines at the edge do not hold the others back."""
    indents = (line.indent for line in lines if line.text and (line.indent or not lazy))
    margin = min(indents, default=0)
    return "\n".join(_cut(line.text, min(margin, line.indent)) for line in lines).strip("\n")


def _cut(text: str, width: int) -> str:
    """Leaves the tabs beyond the margin, which code may need."""
    count = column = 0
    while column < width and text[count : count + 1].isspace():
        column += 4 - column % 4 if text[count] == "\t" else 1
        count += 1
    return text[count:]
