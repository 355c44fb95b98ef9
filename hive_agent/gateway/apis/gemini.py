"""Google's Gemini API.

Cached tokens are within its prompt. Thoughts are beside its candidates, and what its own tools gave
the model is beside the prompt. Any chunk of a stream may have the count so far.
"""

import re

import msgspec

from hive_agent.gateway.apis.api import Api
from hive_agent.gateway.usage import Count, Failure, Usage

VERSION = r"/v1(beta|alpha)?"
MODEL = rf"{VERSION}/models/(?P<model>\w[\w.-]{{0,255}})"

_STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    402: "FAILED_PRECONDITION",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    413: "INVALID_ARGUMENT",
    502: "UNAVAILABLE",
}
_BAD_KEY = ("API_KEY_INVALID", "API_KEY_EXPIRED")
"""Google answers these with 400, which would blame the request."""
_SECONDS = re.compile(r"(\d{1,9}(\.\d+)?)s")


class _Reported(msgspec.Struct, rename="camel"):
    prompt_token_count: Count = None
    cached_content_token_count: Count = None
    tool_use_prompt_token_count: Count = None
    candidates_token_count: Count = None
    thoughts_token_count: Count = None
    service_tier: str | None = None


class _Part(msgspec.Struct, rename="camel"):
    text: str | None = None
    function_call: msgspec.Raw = msgspec.Raw()


class _Content(msgspec.Struct):
    parts: list[_Part] | None = None


class _Grounding(msgspec.Struct, rename="camel"):
    web_search_queries: list[str] | None = None


class _Candidate(msgspec.Struct, rename="camel"):
    content: _Content | None = None
    finish_reason: str | int | None = None
    grounding_metadata: _Grounding | None = None


class _Feedback(msgspec.Struct, rename="camel"):
    block_reason: str | int | None = None


class _Detail(msgspec.Struct, rename="camel"):
    reason: str | None = None
    retry_delay: str | None = None


class _Error(msgspec.Struct):
    code: int = 500
    message: str = ""
    status: str = ""
    details: list[_Detail] | None = None


class _Chunk(msgspec.Struct, rename="camel"):
    """A whole response is one too."""

    model_version: str | None = None
    candidates: list[_Candidate] | None = None
    prompt_feedback: _Feedback | None = None
    usage_metadata: _Reported | None = None
    error: _Error | None = None


def read_error(status: int, body: bytes) -> Failure:
    for chunk in _chunks(body):
        if chunk.error:
            return _failure(chunk.error, status)
    raise ValueError("it holds no error")


def error(status: int, message: str) -> object:
    name = _STATUS_NAMES.get(status, "UNKNOWN")
    return {"error": {"code": status, "message": message, "status": name}}


def _chunks(json: bytes) -> list[_Chunk]:
    """Without `alt=sse`, a stream is one array."""
    found: _Chunk | list[_Chunk] = msgspec.json.decode(json, type=_Chunk | list[_Chunk])
    return found if isinstance(found, list) else [found]


def _read(usage: Usage, json: bytes) -> None:
    usage.has_begun |= not usage.failure  # Even if it cannot be read: protobuf can be asked for.
    for chunk in _chunks(json):
        usage.model = usage.model or chunk.model_version
        usage.has_stopped |= bool(chunk.prompt_feedback and chunk.prompt_feedback.block_reason)
        for candidate in chunk.candidates or ():
            _take(usage, candidate)
        if chunk.usage_metadata:
            _count(usage, chunk.usage_metadata)
        if found := chunk.error:
            usage.fail(_failure(found, found.code if 400 <= found.code < 600 else 500))


def _take(usage: Usage, candidate: _Candidate) -> None:
    parts = (candidate.content or _Content()).parts or ()
    usage.chars += sum(len(part.text or "") + len(part.function_call) for part in parts)
    usage.has_stopped |= bool(candidate.finish_reason)
    queries = (candidate.grounding_metadata or _Grounding()).web_search_queries or ()
    usage.web_searches = max(usage.web_searches, len(queries))


def _count(usage: Usage, reported: _Reported) -> None:
    prompt = (reported.prompt_token_count or 0) + (reported.tool_use_prompt_token_count or 0)
    output = (reported.candidates_token_count or 0) + (reported.thoughts_token_count or 0)
    cached = reported.cached_content_token_count or usage.cache_read
    usage.count_prompt(prompt or usage.prompt, cached, 0)
    usage.output = max(usage.output, output)
    if reported.service_tier:
        usage.variant["service_tier"] = reported.service_tier.lower().rpartition("_")[2]
    if usage.has_stopped and (prompt or output):
        usage.has_ended = usage.is_reported = True


def _failure(found: _Error, status: int) -> Failure:
    details = found.details or ()
    code = next((one.reason for one in details if one.reason), found.status)
    delays = (_SECONDS.fullmatch(one.retry_delay or "") for one in details)
    delay = next((float(one[1]) for one in delays if one), None)
    return Failure(401 if code in _BAD_KEY else status, found.message, code, delay)


API = Api(rf"POST {MODEL}:(generateContent|streamGenerateContent)", _read)
