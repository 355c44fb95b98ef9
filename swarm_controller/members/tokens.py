"""Named tokens for the HTTP API. Only a digest of each is kept."""

import hashlib
import secrets
from enum import StrEnum
from pathlib import Path

from swarm_controller.store import audit_outbox
from swarm_controller.store.audit import new_record
from swarm_controller.store.secrets_in_text import TOKEN_PREFIX
from swarm_host.files import write_text
from swarm_host.layout import SwarmDir
from swarm_wire.codec import Payload, decode, encode
from swarm_wire.errors import InvalidInput, SwarmError, Undecodable
from swarm_wire.names import suggest

MAX_TOKENS = 1000


class Scope(StrEnum):
    OPERATOR = "operator"
    READ = "read"
    """It sees everything, and changes nothing."""
    VIEW = "view"
    """It sees states and figures, and no text that an agent or a person wrote."""
    SEND = "send"
    """It sends mail, and gets the answers to that."""
    TASKS = "tasks"
    """It adds, follows, retries and cancels tasks. It approves none."""


GRANTABLE = (Scope.VIEW, Scope.READ, Scope.SEND, Scope.TASKS)


class Token(Payload, frozen=True):
    name: str
    scope: Scope
    agents: list[str] | None = None
    """Names and tags. None for all."""

    @property
    def reach(self) -> dict[str, object]:
        return {"scope": self.scope, "agents": self.agents or ["@all"]}


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def file_of(swarm: SwarmDir) -> Path:
    return swarm.dashboard / "tokens.json"


def load(swarm: SwarmDir) -> dict[str, Token]:
    """By the `digest` of each."""
    try:
        return decode(file_of(swarm).read_bytes(), dict[str, Token])
    except FileNotFoundError:
        return {}
    except Undecodable as error:
        problem = f"{file_of(swarm)} is damaged ({error})"
        raise SwarmError(problem, "delete it, and add the tokens again") from None


def parse_scope(text: str) -> Scope:
    if (word := text.strip().lower()) not in GRANTABLE:
        raise InvalidInput(f"{text[:80]!r} is no scope", f"use {', '.join(GRANTABLE)}")
    return Scope(word)


def add(swarm: SwarmDir, token: Token) -> str:
    """Returns its secret. Call it under the `membership_lock`, as `remove`."""
    tokens, secret = load(swarm), TOKEN_PREFIX + secrets.token_hex(24)
    if any(one.name == token.name for one in tokens.values()):
        raise SwarmError(f"there is a token named {token.name}", "remove it first")
    if len(tokens) >= MAX_TOKENS:
        raise SwarmError(f"there are {MAX_TOKENS} tokens", "remove some")
    record = new_record("add-token", about=f"token {token.name}", after=token.reach)
    audit_outbox.add(swarm, [record])
    write_text(file_of(swarm), encode(tokens | {digest(secret): token}).decode())
    return secret


def remove(swarm: SwarmDir, name: str) -> None:
    tokens = load(swarm)
    kept = {key: one for key, one in tokens.items() if one.name != name}
    if kept == tokens:
        hint = suggest(name, (one.name for one in tokens.values()))
        raise SwarmError(f"no token is named {name!r}", hint)
    (gone,) = (one for one in tokens.values() if one.name == name)
    audit_outbox.add(swarm, [new_record("remove-token", about=f"token {name}", before=gone.reach)])
    write_text(file_of(swarm), encode(kept).decode())
