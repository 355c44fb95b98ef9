"""`[notify.NAME]`: a receiver of notifications. Its URL is a secret, so no error repeats it."""

import base64
import re
from contextlib import suppress
from enum import StrEnum
from typing import Annotated
from urllib.parse import urlsplit

from swarm_host.config.table import Table, Text, word
from swarm_wire.alerts import AlertCode
from swarm_wire.errors import InvalidInput
from swarm_wire.names import suggest

MAX_RECEIVERS = 32
SECRET_PREFIX = "whsec_"


class Kind(StrEnum):
    """What a notification can be about, beside an `AlertCode`."""

    QUESTION = "question"
    PERMISSION = "permission"
    ROLLOUT = "rollout"
    BROKER_AWAY = "broker_away"
    ALERT = "alert"
    """One whose code is from a newer agent."""


PARKING = frozenset(
    {
        AlertCode.BUDGET_SPENT,
        AlertCode.ALLOWANCE_USED,
        AlertCode.MODEL_FAILING,
        AlertCode.HARNESS_FAILING,
        AlertCode.NO_MODEL_KEY,
        AlertCode.WORKDIR_MISSING,
        AlertCode.MCP_SERVER_DOWN,
        AlertCode.NO_SANDBOX,
        AlertCode.SUBAGENT_PARKED,
        AlertCode.TOOL_STUCK,
        AlertCode.ROLE_INCOMPLETE,
    }
)
"""The alerts with which an agent can be parked."""

_GROUPS: dict[str, frozenset[str]] = {
    Kind.ALERT: frozenset({*AlertCode, Kind.BROKER_AWAY, Kind.ALERT}),
    "parked": PARKING,
}


def signing_key(secret: str) -> bytes:
    """Raises `ValueError` unless it is a secret as Standard Webhooks spells one."""
    digits = secret.removeprefix(SECRET_PREFIX).rstrip("=")
    with suppress(ValueError):
        key = base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
        if 24 <= len(key) <= 64:
            return key
    raise ValueError(f"should be {SECRET_PREFIX} and then 24 to 64 bytes in base64")


def _secret(text: str) -> str:
    signing_key(text.strip())
    return text.strip()


def _apprise_url(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9+.-]*://[^\x00-\x1f\x7f]*", text.strip()):
        raise ValueError('should be one URL of apprise, such as "ntfys://HOST/TOPIC"')
    return text.strip()


def _http_url(text: str) -> str:
    with suppress(ValueError):
        url = urlsplit(text := text.strip())
        is_one_word = text.isprintable() and " " not in text
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and is_one_word:
            return text
    raise ValueError('should be a URL such as "https://example.org/hook"')


def _kind(text: str) -> str:
    if word(text) not in (known := {*Kind, *AlertCode, *_GROUPS}):
        raise InvalidInput(f"{text[:80]!r} is no kind of notification", suggest(text, known))
    return word(text)


class ReceiverConfig(Table, frozen=True):
    apprise: Annotated[str, _apprise_url] | None = None
    """A URL of the apprise library, which names a service such as ntfy, Slack or e-mail."""
    webhook: Annotated[str, _http_url] | None = None
    """A URL that gets each notification as a signed POST."""
    command: list[Text] | None = None
    """A list of the program and its arguments. It gets each notification on standard input."""
    secret: Annotated[str, _secret] | None = None
    """Signs for `webhook`: `whsec_` and 24 to 64 bytes in base64. By default one is made, which
    `notify secret` prints."""
    on: list[Annotated[str, _kind]] | None = None
    """What it gets; by default, everything. Each entry is `question`, `permission`, `alert`,
    `parked`, `rollout`, `broker_away` or an alert's code."""

    def __post_init__(self) -> None:
        if [self.apprise, self.webhook, self.command].count(None) != 2:
            raise ValueError("give exactly one of apprise, webhook and command")
        if self.command is not None and not any(self.command[:1]):
            raise ValueError("its command names no program")
        if self.secret and not self.webhook:
            raise ValueError("only a webhook has a secret")
        if self.on == []:
            raise ValueError("with an empty `on` it would get nothing; leave `on` out to get all")

    def wants(self, kind: str) -> bool:
        return self.on is None or any(kind in _GROUPS.get(one, {one}) for one in self.on)
