"""What the endpoint needs of each API that it speaks."""

import json
import re
from abc import ABC, abstractmethod
from typing import Any

from swarm_offline.script import ApiError, Request, Response

Json = dict[str, Any]


class Api(ABC):
    name: str
    path: re.Pattern[str]
    history: str
    """The key of a request that holds the conversation."""
    history_types: tuple[type, ...] = (list,)

    @abstractmethod
    def translated(self, body: Json, target: str) -> Json | None:
        """For `Request.translated`."""

    def streams(self, request: Request, target: str) -> bool:
        return bool(request.body.get("stream"))

    @abstractmethod
    def whole(self, request: Request, response: Response) -> Json: ...

    @abstractmethod
    def stream(self, request: Request, response: Response) -> bytes: ...

    @abstractmethod
    def error(self, error: ApiError) -> Json: ...


def as_json(value: Json) -> bytes:
    return json.dumps(value).encode()


def event(data: Json) -> bytes:
    """Named by its `type`, if it has one."""
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()


def said(role: str, text: str) -> Json:
    return {"role": role, "content": text}


def tool_result(text: str) -> Json:
    return {"role": "user", "content": [{"type": "tool_result", "content": text}]}


def text_in(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content or ""


def as_messages(model: object, effort: object, tools: list[str], turns: list[Json]) -> Json:
    """Of `turns`, those whose role is `system` make the system prompt."""
    return {
        "model": model,
        "output_config": {"effort": effort},
        "system": "\n".join(one["content"] for one in turns if one["role"] == "system"),
        "tools": [{"name": name} for name in tools],
        "messages": [one for one in turns if one["role"] != "system"],
    }
