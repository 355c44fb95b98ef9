"""The parts of an ACP agent's messages that are read. Whatever else they hold is passed over.

The SDK's own models drop what a version of the protocol does not have, which agents still send.
"""

from typing import Any

import msgspec


class _Message(msgspec.Struct, rename="camel"):
    pass


class Capabilities(_Message):
    load_session: bool = False
    session_capabilities: dict[str, Any] = {}


class Initialized(_Message):
    protocol_version: int
    agent_capabilities: Capabilities = msgspec.field(default_factory=Capabilities)
    meta: dict[str, Any] | None = msgspec.field(name="_meta", default=None)

    @property
    def takes_steering(self) -> bool:
        steering = (self.meta or {}).get("steering")
        return isinstance(steering, dict) and bool(steering.get("supported"))


class Choice(_Message):
    """A value, or a group of them."""

    value: str | None = None
    options: "list[Choice]" = []


class Option(_Message):
    id: str
    category: str | None = None
    current_value: Any = None
    options: list[Choice] = []

    @property
    def values(self) -> list[str]:
        return [one.value for top in self.options for one in (top, *top.options) if one.value]


class Models(_Message):
    current_model_id: str | None = None


class Opened(_Message):
    session_id: str | None = None
    config_options: list[Option] | None = None
    models: Models | None = None

    def option(self, category: str) -> Option | None:
        return next((one for one in self.config_options or () if one.category == category), None)


class Prompted(_Message):
    stop_reason: str


class Block(_Message):
    type: str = ""
    text: str | None = None
    content: "Block | None" = None
    path: str | None = None
    old_text: str | None = None
    new_text: str | None = None


class Location(_Message):
    path: str


class Update(_Message):
    """Of a session. One about a tool call has only what has changed."""

    session_update: str = ""
    message_id: str | None = None
    content: Block | list[Block] | None = None
    tool_call_id: str = ""
    title: str | None = None
    kind: str | None = None
    status: str | None = None
    locations: list[Location] | None = None
    raw_input: Any = None
    raw_output: Any = None
    meta: dict[str, Any] | None = msgspec.field(name="_meta", default=None)

    @property
    def blocks(self) -> list[Block]:
        return [self.content] if isinstance(self.content, Block) else self.content or []

    def over(self, earlier: "Update") -> "Update":
        given = {name: one for name, one in msgspec.structs.asdict(self).items() if one}
        return msgspec.structs.replace(earlier, **given)


class Notification(_Message):
    session_id: str
    update: Update


class Answer(_Message):
    option_id: str
    kind: str


class PermissionRequest(_Message):
    tool_call: Update
    options: list[Answer]
