"""OpenAI's Chat Completions API, which most other servers speak too.

Cached tokens are within its prompt, and reasoning within its completion. A stream has a count only
if the request asks for one, and it comes after the model's last word.
"""

import msgspec

from hive_agent.gateway.apis import openai_errors
from hive_agent.gateway.apis.api import Api
from hive_agent.gateway.usage import Count, Usage


class _PromptDetails(msgspec.Struct):
    cached_tokens: Count = None
    cache_write_tokens: Count = None


class _Reported(msgspec.Struct):
    prompt_tokens: Count = None
    completion_tokens: Count = None
    prompt_tokens_details: _PromptDetails | None = None


class _Function(msgspec.Struct):
    arguments: object = None


class _ToolCall(msgspec.Struct):
    function: _Function | None = None


class _Said(msgspec.Struct):
    content: object = None
    reasoning_content: object = None
    reasoning: object = None
    tool_calls: list[_ToolCall] | None = None

    @property
    def chars(self) -> int:
        arguments = (call.function.arguments for call in self.tool_calls or () if call.function)
        parts = (self.content, self.reasoning_content or self.reasoning, *arguments)
        return sum(len(str(part)) for part in parts if part)


class _Choice(msgspec.Struct):
    delta: _Said | None = None
    message: _Said | None = None
    finish_reason: str | None = None


class _Chunk(msgspec.Struct):
    """A whole response is one too."""

    model: str | None = None
    choices: list[_Choice] | None = None
    usage: _Reported | None = None
    service_tier: str | None = None
    error: openai_errors.Error | str | None = None


def _read(usage: Usage, json: bytes) -> None:
    if json == b"[DONE]":
        usage.has_ended |= not usage.failure
        return
    chunk = msgspec.json.decode(json, type=_Chunk)
    usage.has_begun |= not usage.failure
    usage.model = usage.model or chunk.model
    if chunk.service_tier:
        usage.variant["service_tier"] = chunk.service_tier
    for choice in chunk.choices or ():
        usage.chars += (choice.delta or choice.message or _Said()).chars
        usage.has_stopped |= bool(choice.finish_reason or choice.message) and not chunk.error
    if (reported := chunk.usage) and (reported.prompt_tokens or reported.completion_tokens):
        details = reported.prompt_tokens_details or _PromptDetails()
        usage.count_prompt(
            reported.prompt_tokens or 0, details.cached_tokens, details.cache_write_tokens
        )
        usage.output = reported.completion_tokens or 0
        # Some servers send the count so far with every chunk.
        usage.is_reported = usage.has_stopped or not chunk.choices
        usage.has_ended |= usage.has_stopped
    if chunk.error:
        usage.fail(openai_errors.failure(chunk.error))


API = Api(r"POST /chat/completions", _read)
