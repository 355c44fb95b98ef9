"""Compact JSON: unset fields are left out, and unknown fields are ignored."""

from datetime import datetime
from typing import Annotated, TypeVar

import msgspec

from swarm_wire.errors import Undecodable

__all__ = ["decode", "encode"]

T = TypeVar("T")
Moment = Annotated[datetime, msgspec.Meta(tz=True)]


class Payload(msgspec.Struct, frozen=True, omit_defaults=True):
    """The base of every schema."""


def encode(value: object) -> bytes:
    return msgspec.json.encode(value)


def encodable(text: str) -> str:
    """JSON and a command line can carry half a character, which could not be encoded."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def decode(data: bytes | str, schema: type[T]) -> T:
    """Raises `Undecodable` unless `data` fits `schema`."""
    try:
        return msgspec.json.decode(data, type=schema)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Undecodable(str(error)[:200]) from None
