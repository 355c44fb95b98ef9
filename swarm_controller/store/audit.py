"""Writes the audit log. Whatever changes the swarm calls this first, and stops if it fails."""

import getpass
import os
import secrets
import socket
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache
from typing import Any, TypeAlias

import msgspec

from swarm_controller.store import jetstream
from swarm_controller.store.secrets_in_text import in_our_environment, without_tokens
from swarm_wire import audit_log, stores
from swarm_wire.audit_log import AuditRecord
from swarm_wire.client.link import Link, NoResponders
from swarm_wire.client.streams import store
from swarm_wire.codec import encodable, encode

Fields: TypeAlias = Mapping[str, object]

_actor = ContextVar[str | None]("actor", default=None)


@contextmanager
def acting_as(who: str) -> Iterator[None]:
    """Otherwise a change is by this process's user."""
    token = _actor.set(who)
    try:
        yield
    finally:
        _actor.reset(token)


def actor() -> str:
    return _actor.get() or _user_and_host()


def new_record(
    action: str,
    agents: Iterable[str] = (),
    *,
    about: str | None = None,
    before: Fields | None = None,
    after: Fields | None = None,
    at: datetime | None = None,
) -> AuditRecord:
    about, old, new = _hiding(in_our_environment(), msgspec.to_builtins([about, before, after]))
    when = at or datetime.now(UTC)
    return AuditRecord(when, actor(), action, tuple(agents), old, new, about, secrets.token_hex(8))


async def record(
    link: Link,
    action: str,
    agents: Iterable[str] = (),
    *,
    about: str | None = None,
    before: Fields | None = None,
    after: Fields | None = None,
) -> None:
    made = new_record(action, agents, about=about, before=before, after=after, at=link.now())
    await append(link, made)


async def append(link: Link, record: AuditRecord) -> None:
    message = audit_log.subject(), encode(record), {"Nats-Msg-Id": record.id}
    try:
        await store(link, *message)
    except NoResponders:  # The broker's data is from an earlier release, and `apply` is yet to run.
        await jetstream.create_if_missing(link, stores.AUDIT.config())
        await store(link, *message)


def _hiding(known: list[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _hiding(known, one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_hiding(known, one) for one in value]
    return without_tokens(encodable(value), known) if isinstance(value, str) else value


@cache
def _user_and_host() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        user = str(os.getuid())
    if os.getuid() == 0 and (real := os.environ.get("SUDO_USER")):
        user = real
    return encodable(f"{user}@{socket.gethostname()}")
