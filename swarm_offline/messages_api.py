"""A script's reply in the Messages API's two forms: one JSON message, or a stream of events."""

import json
import uuid
from collections.abc import Iterator
from typing import Any

from swarm_offline.script import MARK, ApiError, Response, ToolCall


def error_body(error: ApiError) -> bytes:
    detail: dict[str, Any] = {"type": error.type, "message": f"{MARK} {error.message}"}
    if error.code:
        detail["details"] = {"error_code": error.code}
    return json.dumps({"type": "error", "error": detail}).encode()


def message(model: str, response: Response) -> dict[str, Any]:
    content = response.content
    parts = [content] if isinstance(content, str | ToolCall) else content
    calls_tools = any(isinstance(part, ToolCall) for part in parts)
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [_block(part) for part in parts],
        "stop_reason": response.stop_reason or ("tool_use" if calls_tools else "end_turn"),
        "stop_sequence": None,
        "stop_details": response.stop_details,
        "usage": {"input_tokens": response.input_tokens, "output_tokens": response.output_tokens},
    }


def event_stream(whole: dict[str, Any]) -> bytes:
    return "".join(
        f"event: {name}\ndata: {json.dumps({'type': name, **fields})}\n\n"
        for name, fields in _events(whole)
    ).encode()


def _block(part: str | ToolCall) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": f"{MARK} {part}"}
    return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}


def _events(whole: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    begun: dict[str, Any] = {**whole, "content": [], "stop_reason": None, "stop_details": None}
    yield "message_start", {"message": begun}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty = {**block, "text": ""}
            delta = {"type": "text_delta", "text": block["text"]}
        else:
            empty = {**block, "input": {}}
            given = block["input"]
            as_json = given if isinstance(given, str) else json.dumps(given)
            delta = {"type": "input_json_delta", "partial_json": as_json}
        yield "content_block_start", {"index": index, "content_block": empty}
        yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    ending = {name: whole[name] for name in ("stop_reason", "stop_sequence", "stop_details")}
    yield "message_delta", {"delta": ending, "usage": whole["usage"]}
    yield "message_stop", {}
