"""What every format is read into, and how that becomes drafts with keys."""

import hashlib
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from swarm_controller.actions.draft import Draft
from swarm_wire.errors import InvalidInput

MAX_TITLE = 200
MAX_BODY = 32_768
MAX_ITEMS = 10_000
COLOURS = re.compile(r"\x1b\[[\d;]*m")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MARKERS = re.compile(r"^[ \t]*(?:[-*+•]|\d+[.)])[ \t]+(?:\[[ xX]\])?", re.MULTILINE)


@dataclass(frozen=True)
class Backlog:
    drafts: list[Draft]
    skipped: int
    """Ticked checkboxes, struck-through items, closed issues and rows that are done."""


@dataclass(frozen=True)
class Item:
    place: str
    """Where it is, for messages: `line 3`."""
    title: str
    body: str = ""
    done: bool = False
    heading: str = ""
    context: str = ""
    """The heading as the body shows it."""
    notes: tuple[str, ...] = ()
    """More for the body, which never counts toward the key."""
    id: str | None = None
    after: tuple[str, ...] = ()
    budget_usd: float | None = None
    identity: tuple[str, ...] = ()
    """What the key is made from, if not from the heading, the id and the title."""


def collect(found: Iterable[Item]) -> Backlog:
    items = list(islice(found, MAX_ITEMS + 1))
    if len(items) > MAX_ITEMS:
        raise InvalidInput(f"{items[-1].place}: more than {MAX_ITEMS:,} items", "split the file")
    keys = _keys(items)
    owners: dict[str, tuple[str, Item]] = {}
    wanted: dict[str, Item] = {}
    for key, item in zip(keys, items, strict=True):
        if item.id:
            owner_key, owner = owners.setdefault(item.id, (key, item))
            if owner_key != key:
                raise InvalidInput(
                    f"{item.place}: the id {item.id!r} is on {owner.place} too",
                    "give each row its own",
                )
        if not item.done:
            wanted.setdefault(key, item)
    finished = owners.keys() - {item.id for item in wanted.values()}
    drafts = [_draft(item, key, finished) for key, item in wanted.items()]
    return Backlog(drafts, sum(item.done for item in items))


def _keys(items: list[Item]) -> list[str]:
    """Namesakes are told apart by their detail, since an order would not survive reordering.

    Those that are done count too, so that ticking one leaves the other's key alone.
    """
    names = [_digest(*item.identity or (item.heading, item.id or "", item.title)) for item in items]
    details = [
        _digest(item.context, _MARKERS.sub("", item.body), str(item.budget_usd), *item.after)
        for item in items
    ]
    namesakes = defaultdict(set)
    for name, detail in zip(names, details, strict=True):
        namesakes[name].add(detail)
    return [
        name if len(namesakes[name]) == 1 else _digest(name, detail)
        for name, detail in zip(names, details, strict=True)
    ]


def _digest(*parts: str) -> str:
    # Keys are stored. After a change here, every file would import a second time.
    folded = [unicodedata.normalize("NFC", " ".join(part.casefold().split())) for part in parts]
    return hashlib.sha256(json.dumps(folded).encode()).hexdigest()[:32]


def _draft(item: Item, key: str, finished: set[str]) -> Draft:
    # A title is printed in terminals, which would obey these.
    title, whole = " ".join(_CONTROLS.sub(" ", COLOURS.sub("", item.title)).split()), ""
    if not title:
        raise InvalidInput(f"{item.place}: the title is blank", "give it one")
    if len(title) > MAX_TITLE:
        title, whole = title[: MAX_TITLE - 1].rstrip() + "…", title
    parts = (item.context and f"Section: {item.context}", whole, item.body, *item.notes)
    body = "\n\n".join(part for part in parts if part)
    if len(body) > MAX_BODY:
        raise InvalidInput(
            f"{item.place}: the task's body has {len(body):,} characters, and {MAX_BODY:,} fit",
            "put the rest in a file that the task names",
        )
    # A row that is done has no draft to wait for, and its id might name some other task.
    after = tuple(name for name in item.after if name not in finished)
    return Draft(title, body, item.id, after, item.budget_usd, key)
