"""Anthropic's Messages API."""

import re
import uuid
from collections.abc import Iterator

from swarm_offline.api import Api, Json, event
from swarm_offline.script import MARK, ApiError, Request, Response, ToolCall


class Messages(Api):
    name = "messages"
    path = re.compile("/v1/messages")
    history = "messages"

    def translated(self, body: Json, target: str) -> None:
        return None

    def whole(self, request: Request, response: Response) -> Json:
        usage = {
            "input_tokens": response.input_tokens,
            "output_tokens": response.output_tokens + response.reasoning_tokens,
        }
        if response.cached_tokens:
            usage["cache_read_input_tokens"] = response.cached_tokens
        return {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": [_block(part) for part in response.parts],
            "stop_reason": response.stop_reason or ("tool_use" if response.calls else "end_turn"),
            "stop_sequence": None,
            "stop_details": response.stop_details,
            "usage": usage,
        }

    def stream(self, request: Request, response: Response) -> bytes:
        return b"".join(map(event, _events(self.whole(request, response), response)))

    def error(self, error: ApiError) -> Json:
        detail: Json = {"type": error.type, "message": f"{MARK} {error.message}"}
        if error.code:
            detail["details"] = {"error_code": error.code}
        return {"type": "error", "error": detail}


def _block(part: str | ToolCall) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}


def _events(whole: Json, response: Response) -> Iterator[Json]:
    begun: Json = {**whole, "content": [], "stop_reason": None, "stop_details": None}
    yield {"type": "message_start", "message": begun}
    for index, part in enumerate(response.parts):
        if isinstance(part, str):
            empty, delta = _block(""), {"type": "text_delta", "text": part}
        else:
            empty = {**_block(part), "input": {}}
            delta = {"type": "input_json_delta", "partial_json": part.text}
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {name: whole[name] for name in ("stop_reason", "stop_sequence", "stop_details")}
    yield {"type": "message_delta", "delta": ending, "usage": whole["usage"]}
    yield {"type": "message_stop"}
