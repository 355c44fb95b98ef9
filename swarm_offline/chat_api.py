"""OpenAI's Chat Completions API."""

import re
import uuid

from swarm_offline.api import Api, Json, as_messages, event, said, text_in, tool_result
from swarm_offline.responses_api import openai_error
from swarm_offline.script import ApiError, Request, Response

_FINISH_REASONS = {"max_tokens": "length", "refusal": "content_filter"}


class ChatCompletions(Api):
    name = "chat_completions"
    path = re.compile("/v1/chat/completions")
    history = "messages"

    def translated(self, body: Json, target: str) -> Json:
        tools = [tool["function"]["name"] for tool in body.get("tools") or ()]
        turns = list(map(_turn, body["messages"]))
        return as_messages(body.get("model"), body.get("reasoning_effort"), tools, turns)

    def whole(self, request: Request, response: Response) -> Json:
        texts = [part for part in response.parts if isinstance(part, str)]
        message: Json = {"role": "assistant", "content": "\n".join(texts) or None}
        if response.calls:
            message["tool_calls"] = [
                {
                    "index": index,
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.text},
                }
                for index, call in enumerate(response.calls)
            ]
        usual = "tool_calls" if response.calls else "stop"
        reason = _FINISH_REASONS.get(response.stop_reason or "", usual)
        prompt = response.input_tokens + response.cached_tokens
        output = response.output_tokens + response.reasoning_tokens
        return {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": 0,
            "model": request.model,
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {
                "prompt_tokens": prompt,
                "prompt_tokens_details": {"cached_tokens": response.cached_tokens},
                "completion_tokens": output,
                "completion_tokens_details": {"reasoning_tokens": response.reasoning_tokens},
                "total_tokens": prompt + output,
            },
        }

    def stream(self, request: Request, response: Response) -> bytes:
        whole: Json = self.whole(request, response) | {"object": "chat.completion.chunk"}
        (choice,), usage = whole.pop("choices"), whole.pop("usage")
        deltas = [
            {"index": 0, "delta": choice["message"], "finish_reason": None},
            {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]},
        ]
        chunks = [{**whole, "choices": [delta]} for delta in deltas]
        if (request.body.get("stream_options") or {}).get("include_usage"):
            chunks.append({**whole, "choices": [], "usage": usage})
        return b"".join(map(event, chunks)) + b"data: [DONE]\n\n"

    def error(self, error: ApiError) -> Json:
        return openai_error(error)


def _turn(message: Json) -> Json:
    role, text = message["role"], text_in(message.get("content"))
    if role == "tool":
        return tool_result(text)
    return said("system" if role == "developer" else role, text)
