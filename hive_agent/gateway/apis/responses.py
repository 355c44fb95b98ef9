"""OpenAI's Responses API. Cached tokens are within its input, and reasoning within its output."""

from contextlib import suppress

import msgspec

from hive_agent.gateway.apis import openai_errors
from hive_agent.gateway.apis.api import Api
from hive_agent.gateway.usage import Count, Usage

_BILLED_APART = ("image_generation_call", "code_interpreter_call", "file_search_call")
_ENDS = ("response.completed", "response.incomplete", "response.failed")


class _Request(msgspec.Struct):
    background: bool | None = None


class _CacheWrites(msgspec.Struct):
    ttl_12h_tokens: Count = None


class _InputDetails(msgspec.Struct):
    cached_tokens: Count = None
    cache_write_tokens: Count = None
    cache_write_tokens_details: _CacheWrites | None = None


class _Reported(msgspec.Struct):
    input_tokens: Count = None
    output_tokens: Count = None
    input_tokens_details: _InputDetails | None = None


class _Item(msgspec.Struct):
    type: str = ""
    action: object = None

    @property
    def is_a_search(self) -> bool:
        """Opening a page that a search has found is free."""
        action = self.action.get("type") if isinstance(self.action, dict) else None
        return self.type == "web_search_call" and action in ("search", None)


class _Event(msgspec.Struct):
    """A whole response is one too, with no `type`."""

    type: str = ""
    response: "_Event | None" = None
    item: _Item | None = None
    delta: object = None
    code: str | int | None = None
    message: str | None = None

    model: str | None = None
    output: list[_Item] | None = None
    usage: _Reported | None = None
    service_tier: str | None = None
    background: bool | None = None
    error: openai_errors.Error | str | None = None


def _objection(body: bytes) -> str | None:
    with suppress(ValueError, RecursionError):  # It may be compressed.
        if msgspec.json.decode(body, type=_Request).background:
            return "it cannot count a response that runs in the background"
    return None


def _read(usage: Usage, json: bytes) -> None:
    if json == b"[DONE]":
        return
    event = msgspec.json.decode(json, type=_Event)
    response = event.response or event
    is_whole = not event.type and (event.output is not None or event.usage is not None)
    usage.has_begun |= not usage.failure
    usage.model = usage.model or response.model
    usage.chars += len(event.delta) if isinstance(event.delta, str) else 0
    if response.background:
        usage.uncounted = "a response in the background"
    if event.type == "response.output_item.done" and event.item:
        usage.web_searches += event.item.is_a_search
        _note_other_costs(usage, [event.item])
    if is_whole and not (response.usage or response.error):
        usage.chars += len(json)
    if is_whole or event.type in _ENDS:
        _count(usage, response)
    if (response.error and not event.type) or event.type in ("error", "response.failed"):
        flat = openai_errors.Error(event.message, event.code)
        usage.fail(openai_errors.failure(response.error or flat))
    elif is_whole or event.type in _ENDS:
        usage.has_ended = True


def _count(usage: Usage, response: _Event) -> None:
    items = response.output or []
    usage.web_searches = max(usage.web_searches, sum(item.is_a_search for item in items))
    _note_other_costs(usage, items)
    if response.service_tier:  # Only at the end is it the one that served, and not `auto`.
        usage.variant["service_tier"] = response.service_tier
    if (reported := response.usage) and (reported.input_tokens or reported.output_tokens):
        details = reported.input_tokens_details or _InputDetails()
        usage.count_prompt(
            reported.input_tokens or 0, details.cached_tokens, details.cache_write_tokens
        )
        writes = details.cache_write_tokens_details or _CacheWrites()
        usage.cache_write_12h = writes.ttl_12h_tokens or 0
        usage.output, usage.is_reported = reported.output_tokens or 0, True


def _note_other_costs(usage: Usage, items: list[_Item]) -> None:
    for item in items:
        if item.type in _BILLED_APART:
            usage.uncounted = f"the provider's tool {item.type.removesuffix('_call')}"


API = Api(r"POST /responses(/compact)?", _read, _objection)
