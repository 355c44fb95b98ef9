"""The errors of both of OpenAI's APIs."""

import re

import msgspec

from hive_agent.gateway.usage import Failure

_STATUSES = {
    r"invalid_api_key|authentication_error": 401,
    r"model_not_found": 404,
    r"rate_limit\w*|\w+_limit_exceeded|insufficient_quota|credit_balance_exhausted|slow_down": 429,
    r"\w*(overloaded|unavailable)\w*": 503,
    r"context_length_exceeded|data_residency_mismatch|invalid_\w+|\w*(image|policy)\w*": 400,
}
"""By patterns of a code or a type, for an error that came with no status of its own."""


class Error(msgspec.Struct):
    message: str | None = None
    code: str | int | None = None
    """Other servers put a status here."""
    type: str | None = None


class _Body(msgspec.Struct):
    error: Error | str


def failure(found: Error | str, status: int | None = None) -> Failure:
    found = Error(found) if isinstance(found, str) else found
    code = found.code if isinstance(found.code, str) else None
    return Failure(status or _status(found), found.message or "", code or found.type or "")


def read_error(status: int, body: bytes) -> Failure:
    return failure(msgspec.json.decode(body, type=_Body).error, status)


def error(status: int, message: str) -> object:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def _status(found: Error) -> int:
    if re.fullmatch(r"[45]\d\d", code := str(found.code)):
        return int(code)
    for word in (code, found.type or ""):
        for pattern, status in _STATUSES.items():
            if re.fullmatch(pattern, word[:100]):
                return status
    return 500
