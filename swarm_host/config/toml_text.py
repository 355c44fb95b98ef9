"""Parses TOML within bounds. tomllib's time and memory grow with the square of a key's parts."""

import re
import tomllib
from typing import Any

_MAX_KEY_PARTS = 16
_MAX_WORDS = 500_000
"""Keys, their parts, and values. An agent's table has a few dozen."""
_MAX_BARE_WORD_CHARS = 256

# A closing quote is optional, so that no match fails late and the text is read only once.
_TOKEN = re.compile(
    "|".join(
        (
            r"(?P<comment>#.*)",
            r'"""(?:[^"\\]+|\\[\s\S]|"(?!""))*+"{0,5}',
            r"'''(?:[^']+|'(?!''))*+'{0,5}",
            r'"(?:[^"\\\n]+|\\.)*+"?',
            r"'[^'\n]*'?",
            r"(?P<bare>[\w-]+)",
            r"(?P<dot>\.)",
            r"(?P<end>[=,\n])",
            r"(?P<no_break>\xa0)",
        )
    )
)


def parse_toml(text: str) -> dict[str, Any]:
    """Raises `ValueError`, which names the line."""
    _check_size(text)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError("its lists or tables are nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        last_line = f"at line {len(text.splitlines())}"
        raise ValueError(str(error).replace("at end of document", last_line)[-500:]) from None


def with_plain_spaces(text: str) -> str:
    """Text copied from a web page has no-break spaces, which TOML takes only inside a string."""
    if "\xa0" not in text:
        return text
    return _TOKEN.sub(lambda token: " " if token.lastgroup == "no_break" else token[0], text)


def _check_size(text: str) -> None:
    words = dots = 0
    for token in _TOKEN.finditer(text):
        kind, problem = token.lastgroup, None
        if kind == "end":
            dots = 0
        elif kind == "dot":
            if (dots := dots + 1) >= _MAX_KEY_PARTS:
                problem = f"a key has more than {_MAX_KEY_PARTS} parts, or text lacks its quotes"
        elif kind == "bare" and len(token[0]) > _MAX_BARE_WORD_CHARS:
            problem = f"a number or a key has more than {_MAX_BARE_WORD_CHARS} characters"
        elif kind != "comment" and (words := words + 1) > _MAX_WORDS:
            problem = f"it has more than {_MAX_WORDS:,} keys and values"
        if problem:
            line = text.count("\n", 0, token.start()) + 1
            raise ValueError(f"{problem} (at line {line})")
