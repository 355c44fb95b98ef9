"""Anthropic's Messages API. Its count of the input leaves out what the cache gave and took."""

from contextlib import suppress
from typing import Any

import msgspec

from hive_agent.gateway.apis.api import Api
from hive_agent.gateway.usage import Count, Failure, Usage

_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
}


class _CacheCreation(msgspec.Struct):
    ephemeral_1h_input_tokens: Count = None


class _ServerTools(msgspec.Struct):
    web_search_requests: Count = None


class _Reported(msgspec.Struct):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation_input_tokens: Count = None
    cache_creation: _CacheCreation | None = None
    server_tool_use: _ServerTools | None = None
    speed: str | None = None
    inference_geo: str | None = None


class _Delta(msgspec.Struct):
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None


class _Details(msgspec.Struct):
    error_code: str | None = None


class _Error(msgspec.Struct):
    message: str = ""
    type: str = ""
    details: _Details | None = None

    def as_failure(self, status: int) -> Failure:
        return Failure(status, self.message, (self.details or _Details()).error_code or self.type)


class _ErrorBody(msgspec.Struct):
    error: _Error


class _Event(msgspec.Struct):
    """A whole response that is not streamed is one too."""

    type: str = ""
    model: str | None = None
    usage: _Reported | None = None
    message: "_Event | None" = None
    delta: _Delta | None = None
    error: _Error | None = None


def hear(usage: Usage, event: dict[str, Any]) -> None:
    """For an event that has already been decoded."""
    with suppress(msgspec.ValidationError):
        _take(usage, msgspec.convert(event, _Event))


def read_error(status: int, body: bytes) -> Failure:
    return msgspec.json.decode(body, type=_ErrorBody).error.as_failure(status)


def error(status: int, message: str) -> object:
    kind = next((kind for kind, one in _STATUSES.items() if one == status), "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def _read(usage: Usage, json: bytes) -> None:
    _take(usage, msgspec.json.decode(json, type=_Event))


def _take(usage: Usage, event: _Event) -> None:
    usage.has_begun |= event.type not in ("ping", "error")
    message, delta = event.message or event, event.delta or _Delta()
    usage.model = usage.model or message.model
    usage.chars += len(delta.text or delta.thinking or delta.partial_json or "")
    if reported := message.usage:
        _count(usage, reported)
    if event.type in ("message_delta", "message"):
        usage.has_ended = True
        usage.is_reported |= bool(reported and reported.output_tokens)
    if found := event.error:
        usage.fail(found.as_failure(_STATUSES.get(found.type, 500)))


def _count(usage: Usage, reported: _Reported) -> None:
    """Each report has the totals so far."""
    counts = {
        "input": reported.input_tokens,
        "output": reported.output_tokens,
        "cache_read": reported.cache_read_input_tokens,
        "cache_write": reported.cache_creation_input_tokens,
        "cache_write_1h": (reported.cache_creation or _CacheCreation()).ephemeral_1h_input_tokens,
        "web_searches": (reported.server_tool_use or _ServerTools()).web_search_requests,
    }
    for name, count in counts.items():
        setattr(usage, name, max(getattr(usage, name), count or 0))
    variant = {"speed": reported.speed, "inference_geo": reported.inference_geo}
    usage.variant |= {name: value for name, value in variant.items() if value}


API = Api(r"POST /v1/messages", _read)
