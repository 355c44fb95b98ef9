"""Finds keys and tokens in a text, and hides them."""

import os
import re
from collections.abc import Iterable

HIDDEN = "[hidden]"
TOKEN_PREFIX = "hsw_"
"""Of a named token, so that it can be recognised."""
SHORTEST = 12

# Each takes only a token's own characters, so that it cannot hide a part of a command.
_TOKENS = re.compile(
    r"(?i:(?<=\bbearer )|(?<=token=))[\w.~+=-]{16,}"
    rf"|\b(?:{TOKEN_PREFIX}|sk-|whsec_|gh[pousr]_|github_pat_|xox[abp]-)[\w+=-]{{16,}}"
    r"|\bS[UAO][A-Z2-7]{56}\b|\bAIza[\w-]{35}|\b[0-9a-f]{48}\b",
    re.ASCII,
)
_SECRET_VARIABLE = re.compile(r".*(KEY|TOKEN|SECRET|PASSWORD)")


def in_our_environment() -> list[str]:
    values = (value for name, value in os.environ.items() if _SECRET_VARIABLE.fullmatch(name))
    return [value for value in values if len(value) >= SHORTEST]


def without_tokens(text: str, secrets: Iterable[str] = ()) -> str:
    for secret in secrets:
        text = text.replace(secret, HIDDEN)
    return _TOKENS.sub(HIDDEN, text)
