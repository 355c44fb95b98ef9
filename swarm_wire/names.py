"""What agents, observers and tags may be called. A name is always one token of a subject."""

import re
from collections.abc import Iterable

from swarm_wire.errors import InvalidInput

__all__ = ["OPERATOR", "check_name", "is_name"]

OPERATOR = "operator"

PATTERN = r"[a-z0-9][a-z0-9-]{0,62}"

_NAME = re.compile(PATTERN)


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None and text != OPERATOR


def check_name(text: str, what: str = "agent") -> str:
    """Returns `text`, or raises `InvalidInput`."""
    if text == OPERATOR:
        raise InvalidInput(f"the name {OPERATOR!r} is reserved", "choose another")
    if not is_name(text):
        raise InvalidInput(
            f"{text[:80]!r} is not a valid {what} name",
            "use 1 to 63 of a-z, 0-9 and '-', with no '-' first",
        )
    return text


def parse_name(text: str, what: str = "agent") -> str:
    """A name as a person typed it: blanks and capitals are forgiven."""
    return check_name(text.strip().lower(), what)


def suggest(wrong: str, known: Iterable[str]) -> str:
    """The end of a sentence that helps with a mistyped name."""
    from difflib import get_close_matches

    names = sorted(known)
    if nearest := get_close_matches(wrong[:80].lower(), names, n=3):
        return f"did you mean {' or '.join(nearest)}?"
    return f"known: {listed(names)}"


def listed(names: Iterable[str], most: int = 20) -> str:
    ordered = sorted(names)
    rest = f" and {len(ordered) - most} more" if len(ordered) > most else ""
    return (", ".join(ordered[:most]) or "none") + rest
