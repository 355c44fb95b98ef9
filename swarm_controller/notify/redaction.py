"""Keeps secrets out of what leaves the machine, and out of the log."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import unquote

from swarm_controller.members import tokens
from swarm_host.config.receivers import ReceiverConfig
from swarm_host.layout import SwarmDir

HIDDEN = "[hidden]"

_SHORTEST = 12
# Each takes only a token's own characters, so that it cannot hide a part of a command.
_TOKENS = re.compile(
    r"(?i:(?<=\bbearer )|(?<=token=))[\w.~+=-]{16,}"
    rf"|\b(?:{tokens.PREFIX}|sk-|whsec_|gh[pousr]_|github_pat_|xox[abp]-)[\w+=-]{{16,}}"
    r"|\bS[UAO][A-Z2-7]{56}\b",
    re.ASCII,
)
_SECRET_VARIABLE = re.compile(r".*(KEY|TOKEN|SECRET|PASSWORD)")


def known_secrets(swarm: SwarmDir, receivers: Iterable[ReceiverConfig]) -> list[str]:
    """The receivers' own, the dashboard's, and those in our environment. The longest are first."""
    found = [text or "" for one in receivers for text in (one.apprise, one.webhook, one.secret)]
    found += [value for name, value in os.environ.items() if _SECRET_VARIABLE.fullmatch(name)]
    for path in (*swarm.dashboard.rglob("*.token"), *swarm.notify.glob("*.secret")):
        with suppress(OSError, ValueError):
            found.append(path.read_text().strip())
    return sorted((one for one in found if len(one) >= _SHORTEST), key=len, reverse=True)


def without_tokens(text: str, secrets: Iterable[str] = ()) -> str:
    for secret in secrets:
        text = text.replace(secret, HIDDEN)
    return _TOKENS.sub(HIDDEN, text)


def without_urls(text: str, given: Iterable[str]) -> str:
    """For what a program says of its failure. It may quote any part of a URL that it was given."""
    text = re.sub(r"\w+://\S+", HIDDEN, text)
    tails = [tail for one in given for tail in re.findall(r"://(.*)", one)]
    words = {word.lower() for one in tails for word in re.findall(r"\w+", f"{one} {unquote(one)}")}
    text = re.sub(r"\w+", lambda word: HIDDEN if word[0].lower() in words else word[0], text)
    return without_tokens(text)
