"""Google's Gemini API."""

import json
import re
import uuid
from collections.abc import Iterator

from swarm_offline.api import Api, Json, as_messages, event, said, text_in, tool_result
from swarm_offline.script import MARK, ApiError, Request, Response, ToolCall

_FINISH_REASONS = {"max_tokens": "MAX_TOKENS", "refusal": "SAFETY"}
_JSON = "application/json"
"""A reply of that type is for a program, which could not read it with the mark."""
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


class Gemini(Api):
    name = "gemini"
    path = re.compile("/v1(?:beta)?/models/([^:]+):(?:streamG|g)enerateContent")
    history = "contents"

    def translated(self, body: Json, target: str) -> Json:
        named = self.path.match(target)
        thinking = (body.get("generationConfig") or {}).get("thinkingConfig") or {}
        effort = str(thinking.get("thinkingLevel", thinking.get("thinkingBudget", ""))).lower()
        declared = (tool.get("functionDeclarations", ()) for tool in body.get("tools") or ())
        tools = [function["name"] for functions in declared for function in functions]
        system = said("system", text_in((body.get("systemInstruction") or {}).get("parts")))
        return as_messages(named and named[1], effort or None, tools, [system, *_turns(body)])

    def streams(self, request: Request, target: str) -> bool:
        return ":streamGenerateContent" in target

    def whole(self, request: Request, response: Response) -> Json:
        counts = {
            "promptTokenCount": response.input_tokens + response.cached_tokens,
            "candidatesTokenCount": response.output_tokens,
            "thoughtsTokenCount": response.reasoning_tokens,
        }
        parts = response.parts
        if (request.body.get("generationConfig") or {}).get("responseMimeType") == _JSON:
            parts = [one.removeprefix(MARK) if isinstance(one, str) else one for one in parts]
        candidate = {
            "index": 0,
            "content": {"role": "model", "parts": list(map(_part, parts))},
            "finishReason": _FINISH_REASONS.get(response.stop_reason or "", "STOP"),
        }
        return {
            "responseId": uuid.uuid4().hex,
            "modelVersion": request.model,
            "candidates": [candidate],
            "usageMetadata": {
                **counts,
                "cachedContentTokenCount": response.cached_tokens,
                "totalTokenCount": sum(counts.values()),
            },
        }

    def stream(self, request: Request, response: Response) -> bytes:
        return event(self.whole(request, response))

    def error(self, error: ApiError) -> Json:
        status = _STATUSES.get(error.status, "INTERNAL")
        detail = {"code": error.status, "message": f"{MARK} {error.message}", "status": status}
        reason = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": error.code}
        return {"error": detail | ({"details": [reason]} if error.code else {})}


def _turns(body: Json) -> Iterator[Json]:
    for content in body["contents"]:
        role = "assistant" if content.get("role") == "model" else "user"
        for part in content["parts"]:
            if "functionResponse" in part:
                values = part["functionResponse"]["response"].values()
                texts = (one if isinstance(one, str) else json.dumps(one) for one in values)
                yield tool_result("\n".join(texts))
            else:
                yield said(role, part.get("text", ""))


def _part(part: str | ToolCall) -> Json:
    if isinstance(part, str):
        return {"text": part}
    return {"functionCall": {"id": part.id, "name": part.name, "args": part.arguments}}
