"""Puts a model's response together from the events of its stream.

The `anthropic` package can do this too, but it completes half-written JSON, and half a command
must never look like a whole one.
"""

import secrets
from dataclasses import dataclass, field
from typing import Any

import msgspec

from hive_agent.harness.api.history import THINKING, Block
from swarm_wire.codec import decode, encodable
from swarm_wire.errors import Undecodable

_MAX_RESPONSE_CHARS = 4 * 2**20
_COST_OF_A_PIECE = 8
"""So that an endless stream of empty pieces meets the bound too."""


class StopDetails(msgspec.Struct):
    category: str | None = None
    explanation: str | None = None


class _Piece(msgspec.Struct):
    """The start of a block or of the message, or a delta to one."""

    type: str = ""
    id: str | None = None
    name: str = ""
    input: Any = None
    data: str = ""
    text: str = ""
    thinking: str = ""
    signature: str = ""
    partial_json: str = ""
    stop_reason: str | None = None
    stop_details: StopDetails | None = None


class _Event(msgspec.Struct):
    type: str
    index: int = 0
    content_block: _Piece | None = None
    delta: _Piece | None = None


@dataclass(frozen=True)
class ToolUse:
    id: str
    name: str
    arguments: dict[str, Any] | None
    """None unless they are a whole JSON object."""


@dataclass
class Response:
    stop_reason: str | None = None
    stop_details: StopDetails = field(default_factory=StopDetails)
    blocks: list[Block] = field(default_factory=list)
    """In the form in which they are sent back."""
    calls: list[ToolUse] = field(default_factory=list)
    _pieces: dict[int, list[_Piece]] = field(default_factory=dict)
    _chars: int = 0
    _events: int = 0

    @property
    def text(self) -> str:
        return "\n\n".join(block["text"] for block in self.blocks if block["type"] == "text")

    def hear(self, raw: dict[str, Any]) -> None:
        """Raises `ValueError` for an event that makes no sense."""
        event = msgspec.convert(_without_nulls(_all_encodable(raw)), _Event)
        piece = event.content_block or event.delta or _Piece()
        self._events += 1
        self._chars += len(piece.text + piece.thinking + piece.partial_json)
        if self._chars + self._events * _COST_OF_A_PIECE > _MAX_RESPONSE_CHARS:
            raise ValueError(f"it is longer than {_MAX_RESPONSE_CHARS} characters")
        if event.type in ("content_block_start", "content_block_delta"):
            self._pieces.setdefault(event.index, []).append(piece)
        elif event.type == "message_delta":
            self.stop_reason = piece.stop_reason or self.stop_reason
            self.stop_details = piece.stop_details or self.stop_details

    def finish(self) -> None:
        for _, pieces in sorted(self._pieces.items()):
            if block := self._block(pieces):
                self.blocks.append(block)
        while self.blocks and self.blocks[-1]["type"] in THINKING:  # It led to nothing.
            self.blocks.pop()

    def _block(self, pieces: list[_Piece]) -> Block | None:
        """None for one that the API would not take back."""
        start = pieces[0]
        text = "".join(piece.text + piece.thinking + piece.partial_json for piece in pieces)
        signature = "".join(piece.signature for piece in pieces)
        if start.type == "text" and text.strip():
            return {"type": "text", "text": text}
        if start.type == "thinking" and signature:
            return {"type": "thinking", "thinking": text, "signature": signature}
        if start.type == "redacted_thinking":
            return {"type": "redacted_thinking", "data": start.data}
        if start.type != "tool_use":
            return None
        call_id = start.id or f"call_{secrets.token_hex(8)}"
        call = ToolUse(call_id, start.name[:64] or "unnamed", _arguments(text, start.input))
        self.calls.append(call)
        return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments or {}}


def _arguments(json: str, at_the_start: Any) -> dict[str, Any] | None:
    if not json.strip():
        return at_the_start if isinstance(at_the_start, dict) else {}
    try:
        return decode(json, dict[str, Any])
    except Undecodable:
        return None


def _without_nulls(event: dict[str, Any]) -> dict[str, Any]:
    """Some endpoints send a null for each field that does not apply."""
    return {
        name: {k: v for k, v in part.items() if v is not None} if isinstance(part, dict) else part
        for name, part in event.items()
        if part is not None
    }


def _all_encodable(value: Any) -> Any:
    if isinstance(value, dict):
        return {_all_encodable(key): _all_encodable(one) for key, one in value.items()}
    if isinstance(value, list):
        return [_all_encodable(one) for one in value]
    return encodable(value) if isinstance(value, str) else value
