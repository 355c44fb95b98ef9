"""What one call of the Messages API has used, by the events of its response."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec

_CHARS_IN_A_TOKEN = 3
"""On the low side, so that an estimate of the cost is on the high one."""
_MOST_INPUT_TOKENS = 1_000_000
_MAX_EVENT_BYTES = 32 * 2**20

_Count = Annotated[int, msgspec.Meta(ge=0, le=10**10)] | None


class _CacheCreation(msgspec.Struct):
    ephemeral_1h_input_tokens: _Count = None


class _ServerTools(msgspec.Struct):
    web_search_requests: _Count = None


class _Reported(msgspec.Struct):
    input_tokens: _Count = None
    output_tokens: _Count = None
    cache_read_input_tokens: _Count = None
    cache_creation_input_tokens: _Count = None
    cache_creation: _CacheCreation | None = None
    server_tool_use: _ServerTools | None = None
    speed: str | None = None
    inference_geo: str | None = None


class _Delta(msgspec.Struct):
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None


class _Event(msgspec.Struct):
    """A whole response that is not streamed is one too."""

    type: str = ""
    model: str | None = None
    usage: _Reported | None = None
    message: "_Event | None" = None
    delta: _Delta | None = None


@dataclass
class Usage:
    model: str | None = None
    """As the response names it."""
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """Of `cache_write`."""
    web_searches: int = 0
    variant: dict[str, str] = field(default_factory=dict)
    """What else its price depends on."""
    has_begun: bool = False
    has_ended: bool = False
    is_reported: bool = False
    """Whether the endpoint has counted all of it."""
    _chars: int = 0
    _unread: bytearray = field(default_factory=bytearray)

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    def hear(self, event: dict[str, Any]) -> None:
        with suppress(msgspec.ValidationError):
            self._take(msgspec.convert(event, _Event))

    def hear_stream(self, chunk: bytes) -> None:
        """Of server-sent events, cut anywhere."""
        self._keep(chunk)
        if b"\n" in chunk:
            *lines, self._unread = self._unread.split(b"\n")
            for line in (line for line in lines if line.startswith(b"data:")):
                self._decode(line[5:])

    def hear_body(self, chunk: bytes) -> None:
        """Of one JSON object. An empty chunk ends it."""
        self._keep(chunk)
        if not chunk:
            self._decode(self._unread)

    def estimate(self, request_bytes: int, cached: int) -> None:
        """Fills in what the endpoint has not said. Up to `cached` tokens were sent before."""
        if not self.prompt and not self.is_reported:
            whole = min(request_bytes // _CHARS_IN_A_TOKEN, _MOST_INPUT_TOKENS)
            self.cache_read = min(whole, cached)
            self.input = whole - self.cache_read
        if not self.is_reported:
            self.output = max(self.output, self._chars // _CHARS_IN_A_TOKEN)

    def _keep(self, chunk: bytes) -> None:
        if len(self._unread) < _MAX_EVENT_BYTES:
            self._unread += chunk

    def _decode(self, json: bytearray) -> None:
        try:
            self._take(msgspec.json.decode(json, type=_Event))
        except (ValueError, RecursionError):  # Half a surrogate pair, say.
            self._chars += len(json)

    def _take(self, event: _Event) -> None:
        self.has_begun |= event.type not in ("ping", "error")
        message, delta = event.message or event, event.delta or _Delta()
        self.model = self.model or message.model
        self._chars += len(delta.text or delta.thinking or delta.partial_json or "")
        if usage := message.usage:
            self._count(usage)
        if event.type in ("message_delta", "message"):
            self.has_ended = True
            self.is_reported |= bool(usage and usage.output_tokens)

    def _count(self, usage: _Reported) -> None:
        """Each report has the totals so far."""
        counts = {
            "input": usage.input_tokens,
            "output": usage.output_tokens,
            "cache_read": usage.cache_read_input_tokens,
            "cache_write": usage.cache_creation_input_tokens,
            "cache_write_1h": (usage.cache_creation or _CacheCreation()).ephemeral_1h_input_tokens,
            "web_searches": (usage.server_tool_use or _ServerTools()).web_search_requests,
        }
        for name, count in counts.items():
            setattr(self, name, max(getattr(self, name), count or 0))
        variant = {"speed": usage.speed, "inference_geo": usage.inference_geo}
        self.variant |= {name: value for name, value in variant.items() if value}
