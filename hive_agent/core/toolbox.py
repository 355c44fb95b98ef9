"""What a tool is, and calling one by its name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec

from swarm_wire import envelope
from swarm_wire.client.sender import Chain
from swarm_wire.codec import encodable, encode
from swarm_wire.errors import MailCode


class Arguments(msgspec.Struct, forbid_unknown_fields=True):
    """The base of each tool's arguments."""


@dataclass(frozen=True)
class Definition:
    name: str
    description: str
    arguments: type[Arguments]
    bad_arguments: str = MailCode.INVALID_ARGUMENTS
    """The error code for arguments that do not fit."""

    @property
    def schema(self) -> dict[str, Any]:
        _, components = msgspec.json.schema_components([self.arguments])
        own: dict[str, Any] = components.pop(self.arguments.__name__)
        schema = {key: value for key, value in own.items() if key not in ("title", "description")}
        return schema | ({"$defs": components} if components else {})

    def parse(self, arguments: Mapping[str, Any]) -> Any:
        """Raises `ToolError`."""
        try:
            return msgspec.json.decode(encode(arguments), type=self.arguments)
        except Exception as error:  # A program's own types may raise anything.
            advice = f"{str(error)[:200]}. Mend the arguments and call again."
            raise ToolError(self.bad_arguments, advice) from None


@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class Caller:
    subagent: str | None = None
    guest: bool = False
    mail: tuple[str, ...] = ()
    """The ids of the mail that started its turn."""


@dataclass(frozen=True)
class Call:
    """Who calls a tool, and what led to it."""

    id: str
    """The same if the turn runs again and repeats the call."""
    chain: Chain
    caller: Caller
    model: str = ""
    rounds: int = 0

    @property
    def subagent(self) -> str | None:
        """None if the agent itself calls."""
        return self.caller.subagent


def turn_is_over(tool: str) -> ToolResult:
    return ToolResult(f"{tool}:{MailCode.ENGINE_SHUTDOWN}: The turn is over.", is_error=True)


class ToolError(Exception):
    def __init__(self, code: str, advice: str) -> None:
        super().__init__(f"{code}: {advice}")

    def result(self, tool: str) -> ToolResult:
        return _safe(ToolResult(f"{tool}:{self}", is_error=True))


class Tool(Protocol):
    @property
    def definition(self) -> Definition: ...

    async def call(self, arguments: Any, call: Call) -> object:
        """Returns a `ToolResult` or what the model is to see as JSON, or raises `ToolError`."""


class Toolbox:
    def __init__(self, *tools: Tool) -> None:
        self._tools = {tool.definition.name: tool for tool in tools}

    @property
    def definitions(self) -> list[Definition]:
        return [tool.definition for tool in self._tools.values()]

    def with_tools(self, *more: Tool) -> "Toolbox":
        return Toolbox(*self._tools.values(), *more)

    async def call(self, name: str, arguments: Mapping[str, Any], call: Call) -> ToolResult:
        try:
            if (tool := self._tools.get(name)) is None:
                raise ToolError("unknown_tool", "You have no such tool.")
            result = await tool.call(tool.definition.parse(arguments), call)
        except ToolError as error:
            return error.result(name)
        return _safe(
            result if isinstance(result, ToolResult) else ToolResult(encode(result).decode())
        )


def _safe(result: ToolResult) -> ToolResult:
    """Results hold what others wrote, which must no more open an envelope here than in mail."""
    return ToolResult(envelope.defuse(encodable(result.text)), result.is_error)
