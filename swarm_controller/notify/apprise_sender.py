"""Sends one notification with apprise. It reads `[url, title, body]` as JSON on standard input.

It is a program of its own, since apprise blocks, cannot be cancelled, and takes 40 MiB.
"""

import json
import logging
import re
import sys
from typing import Any

UNKNOWN_URL = "apprise cannot use its URL"

# After each of these, a space of no width ends a mention, a tag or a link's target.
_STARTS_MARKUP = re.compile(r"@(?=\S)|<(?=\S)|\](?=[(:\[])")
_READ_TEXT_AS_MARKDOWN = ("Discord", "Guilded", "Mattermost")
_MARKDOWN = re.compile(r"[\\`*_~|#>\[\]]")


def service_at(url: str) -> Any:
    """None unless apprise can use the URL."""
    import apprise

    logging.getLogger("apprise").propagate = False  # It quotes the URL.
    return apprise.Apprise.instantiate(url)


def send(url: str, title: str, body: str) -> str | None:
    """Returns why it failed, which may quote parts of the URL."""
    import apprise

    if (service := service_at(url)) is None:
        return UNKNOWN_URL
    if service.overflow_mode == apprise.OverflowMode.UPSTREAM:  # Some refuse a long text.
        service.overflow_mode = apprise.OverflowMode.SPLIT
    # Told that it is text, apprise escapes it for the services that take HTML or Markdown.
    body, form = _STARTS_MARKUP.sub("\\g<0>\u200b", body), apprise.NotifyFormat.TEXT
    if service.service_name in _READ_TEXT_AS_MARKDOWN:
        body, form = _MARKDOWN.sub(r"\\\g<0>", body), apprise.NotifyFormat.MARKDOWN
    result = apprise.Apprise(service).notify(body, title, body_format=form)
    return None if result else next((one.message for one in result.logs()), "it gave no reason")


if __name__ == "__main__":
    sys.exit(send(*json.load(sys.stdin.buffer)))
