"""Keeps secrets out of what leaves the machine, and out of the log."""

import re
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import unquote

from swarm_controller.store.secrets_in_text import (
    HIDDEN,
    SHORTEST,
    in_our_environment,
    without_tokens,
)
from swarm_host.config.receivers import ReceiverConfig
from swarm_host.layout import SwarmDir


def known_secrets(swarm: SwarmDir, receivers: Iterable[ReceiverConfig]) -> list[str]:
    """The receivers' own, the dashboard's, and those in our environment. The longest are first."""
    found = [text or "" for one in receivers for text in (one.apprise, one.webhook, one.secret)]
    found += in_our_environment()
    for path in (*swarm.dashboard.rglob("*.token"), *swarm.notify.glob("*.secret")):
        with suppress(OSError, ValueError):
            found.append(path.read_text().strip())
    return sorted((one for one in found if len(one) >= SHORTEST), key=len, reverse=True)


def without_urls(text: str, given: Iterable[str]) -> str:
    """For what a program says of its failure. It may quote any part of a URL that it was given."""
    text = re.sub(r"\w+://\S+", HIDDEN, text)
    tails = [tail for one in given for tail in re.findall(r"://(.*)", one)]
    words = {word.lower() for one in tails for word in re.findall(r"\w+", f"{one} {unquote(one)}")}
    text = re.sub(r"\w+", lambda word: HIDDEN if word[0].lower() in words else word[0], text)
    return without_tokens(text)
