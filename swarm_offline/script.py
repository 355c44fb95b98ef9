"""What a script is given, and what it may answer."""

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

MARK = "[scripted]"


@dataclass(frozen=True)
class Request:
    """One call of a model. Its properties mean the same in every API."""

    body: dict[str, Any]
    """As it was sent."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """By their names in lower case."""
    api: str = "messages"
    """Or `responses`, `chat_completions` or `gemini`."""
    translated: dict[str, Any] | None = None
    """The body of another API, as the Messages API would have it."""

    @property
    def _call(self) -> dict[str, Any]:
        return self.translated or self.body

    @property
    def model(self) -> str:
        return str(self._call.get("model", ""))

    @property
    def effort(self) -> str | None:
        effort: str | None = (self._call.get("output_config") or {}).get("effort")
        return effort

    @property
    def system(self) -> str:
        return _text(self._call.get("system", ""))

    @property
    def tools(self) -> list[str]:
        return [tool["name"] for tool in self._call.get("tools", [])]

    @property
    def conversation(self) -> str:
        """The text of every message, tool results included."""
        return "\n".join(_text(message["content"]) for message in self._call["messages"])

    @property
    def latest(self) -> str:
        """The text of all that came after the model last spoke."""
        return _text(self._unanswered())

    @property
    def prompt(self) -> str:
        """What the user last wrote, without tool results or Claude Code's own reminders."""
        for message in reversed(self._call["messages"]):
            if message["role"] == "user":
                for block in reversed(_blocks(message["content"])):
                    text: str = block.get("text", "")
                    if text and not text.startswith("<system-reminder>"):
                        return text
        return ""

    @property
    def tool_results(self) -> list[str]:
        """The results of the tools that the model has just called; empty as a turn starts."""
        return [_text([block]) for block in self._unanswered() if block["type"] == "tool_result"]

    def _unanswered(self) -> list[dict[str, Any]]:
        blocks: list[dict[str, Any]] = []
        for message in reversed(self._call["messages"]):
            if message["role"] == "assistant":
                break
            blocks[:0] = _blocks(message["content"])
        return blocks


@dataclass(frozen=True)
class ToolCall:
    """A reply that calls a tool."""

    name: str
    arguments: dict[str, Any] | str
    """A text is streamed as it is, and so can be JSON that breaks off, or a custom tool's input."""
    id: str = field(default_factory=lambda: f"toolu_{uuid.uuid4().hex}")

    @property
    def text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True)
class ApiError:
    """A reply that fails as the real API would."""

    status: int
    message: str = "The request failed."
    type: str = "api_error"
    headers: Mapping[str, str] = field(default_factory=dict)
    code: str | None = None
    """The API's own code for it, such as `context_length_exceeded`."""


Content: TypeAlias = str | ToolCall | Sequence[str | ToolCall]


@dataclass(frozen=True)
class Response:
    """A reply with a say in what it costs and in why it stops."""

    content: Content
    input_tokens: int = 100
    output_tokens: int = 20
    stop_reason: str | None = None
    """By default `tool_use` or `end_turn`, whichever fits."""
    stop_details: Mapping[str, Any] | None = None
    cached_tokens: int = 0
    """Beside `input_tokens`. Each API reports the four counts in its own way."""
    reasoning_tokens: int = 0
    """Beside `output_tokens`."""

    @property
    def parts(self) -> list[str | ToolCall]:
        """Each text has the mark."""
        given = [self.content] if isinstance(self.content, str | ToolCall) else self.content
        return [f"{MARK} {part}" if isinstance(part, str) else part for part in given]

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]


Reply: TypeAlias = Content | Response | ApiError
Script: TypeAlias = Callable[[Request], Reply]
"""Runs in a thread of its own for each request, so it may block."""


def echo(request: Request) -> Reply:
    """The default script: name the model and the effort, and repeat the prompt."""
    return f"{request.model}, effort {request.effort or 'unset'}, was told: {request.prompt}"


def _blocks(content: str | list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(content: str | list[dict[str, Any]]) -> str:
    return "\n".join(
        _text(block.get("content", "")) if block["type"] == "tool_result" else block["text"]
        for block in _blocks(content)
        if block["type"] in ("text", "tool_result")
    )
