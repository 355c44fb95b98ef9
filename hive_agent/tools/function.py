"""A Python program's own function as a tool."""

import asyncio
import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any, get_type_hints

import anyio
import msgspec

from hive_agent.core.toolbox import Arguments, Call, Definition, ToolError, ToolResult
from swarm_wire.codec import encode
from swarm_wire.errors import InvalidInput

_MAX_RESULT_CHARS = 100_000
_MAX_ERROR_CHARS = 2000
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class FunctionTool:
    def __init__(self, function: Callable[..., object]) -> None:
        """Raises `InvalidInput` if it cannot be described to a model."""
        name = getattr(function, "__name__", repr(function))
        if not (callable(function) and re.fullmatch(r"[A-Za-z0-9_]{1,50}", name)):
            raise InvalidInput(
                f"{name} cannot be a tool", "give a function with a short ASCII name"
            )
        if not (description := inspect.getdoc(function)):
            raise InvalidInput(f"the tool {name} needs a docstring, which tells the model its use")
        self._function = function
        try:
            self.definition = Definition(name, description, _arguments(function))
            encode(self.definition.schema)
        except (TypeError, NameError) as error:
            raise InvalidInput(f"the tool {name} has unfit parameters: {error}") from None

    async def call(self, arguments: Arguments, call: Call) -> ToolResult:
        bound = partial(self._function, **msgspec.structs.asdict(arguments))
        try:
            if inspect.iscoroutinefunction(self._function):
                result = bound()
            else:
                result = await anyio.to_thread.run_sync(bound, abandon_on_cancel=True)
            if inspect.isawaitable(result):
                result = await result
            text = result if isinstance(result, str) else encode(result).decode()
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                raise  # It is we who are cancelled, and not something that it waited for.
            problem = f"{type(error).__name__}: {error}"
            raise ToolError("exception", problem[:_MAX_ERROR_CHARS]) from None
        cut = len(text) > _MAX_RESULT_CHARS
        return ToolResult(f"{text[:_MAX_RESULT_CHARS]}\n[cut]" if cut else text)


def _arguments(function: Callable[..., object]) -> Any:
    hints = get_type_hints(function, include_extras=True)
    fields = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in _BY_NAME:
            raise TypeError(f"{parameter} cannot be given by name")
        default = msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default
        fields.append((name, hints.get(name, Any), default))
    return msgspec.defstruct("FunctionArguments", fields, bases=(Arguments,), kw_only=True)
