"""OpenAI's Responses API."""

import re
import uuid
from collections.abc import Iterator

from swarm_offline.api import Api, Json, as_messages, event, said, text_in, tool_result
from swarm_offline.script import MARK, ApiError, Request, Response, ToolCall


class Responses(Api):
    name = "responses"
    path = re.compile("/v1/responses")
    history = "input"
    history_types = (list, str)

    def translated(self, body: Json, target: str) -> Json:
        turns = [said("system", body.get("instructions") or ""), *map(_turn, _items(body))]
        effort = (body.get("reasoning") or {}).get("effort")
        return as_messages(body.get("model"), effort, list(_tools(body)), turns)

    def whole(self, request: Request, response: Response) -> Json:
        prompt = response.input_tokens + response.cached_tokens
        output = response.output_tokens + response.reasoning_tokens
        is_cut = response.stop_reason == "max_tokens"
        return {
            "id": f"resp_{uuid.uuid4().hex}",
            "object": "response",
            "created_at": 0,
            "model": request.model,
            "status": "incomplete" if is_cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "output": [_item(part, _tools(request.body)) for part in response.parts],
            "usage": {
                "input_tokens": prompt,
                "input_tokens_details": {"cached_tokens": response.cached_tokens},
                "output_tokens": output,
                "output_tokens_details": {"reasoning_tokens": response.reasoning_tokens},
                "total_tokens": prompt + output,
            },
        }

    def stream(self, request: Request, response: Response) -> bytes:
        events = enumerate(_events(self.whole(request, response)))
        return b"".join(event({**one, "sequence_number": number}) for number, one in events)

    def error(self, error: ApiError) -> Json:
        return openai_error(error)


def openai_error(error: ApiError) -> Json:
    message = f"{MARK} {error.message}"
    return {"error": {"message": message, "type": error.type, "param": None, "code": error.code}}


def _items(body: Json) -> list[Json]:
    items: str | list[Json] = body["input"]
    return [said("user", items)] if isinstance(items, str) else items


def _turn(item: Json) -> Json:
    if item.get("type", "").endswith("_call_output"):
        return tool_result(text_in(item["output"]))
    role = item.get("role", "assistant")
    return said("system" if role == "developer" else role, text_in(item.get("content")))


def _tools(body: Json) -> dict[str, Json]:
    """By name, and those in a namespace as `namespace.name`. An item may bring some too."""
    listed = (tool for holder in (body, *_items(body)) for tool in holder.get("tools") or ())
    found: dict[str, Json] = {}
    for tool in listed:
        if tool["type"] == "namespace":
            found |= {f"{tool['name']}.{one['name']}": one for one in tool["tools"]}
        else:
            found[tool.get("name", tool["type"])] = tool
    return found


def _item(part: str | ToolCall, tools: dict[str, Json]) -> Json:
    done = {"id": f"item_{uuid.uuid4().hex}", "status": "completed"}
    if isinstance(part, str):
        text = {"type": "output_text", "text": part, "annotations": []}
        return {"type": "message", "role": "assistant", "content": [text], **done}
    namespace, _, name = part.name.rpartition(".")
    call = {"call_id": part.id, "name": name, **({"namespace": namespace} if namespace else {})}
    if tools.get(part.name, {}).get("type") == "custom":
        return {"type": "custom_tool_call", "input": part.text, **call, **done}
    return {"type": "function_call", "arguments": part.text, **call, **done}


def _events(whole: Json) -> Iterator[Json]:
    begun: Json = {**whole, "status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": begun}
    for index, item in enumerate(whole["output"]):
        empty = {**item, "content": []} if item["type"] == "message" else item
        yield {"type": "response.output_item.added", "output_index": index, "item": empty}
        for part in item.get("content", ()):
            place = {"item_id": item["id"], "output_index": index, "content_index": 0}
            yield {"type": "response.output_text.delta", **place, "delta": part["text"]}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{whole['status']}", "response": whole}
