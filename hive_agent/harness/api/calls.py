"""Runs the calls of one response, in order, and says whether they end the turn."""

import hashlib
from collections import Counter
from collections.abc import Callable, Container, Sequence
from typing import Any

from hive_agent.core.toolbox import Arguments, Definition, ToolError, ToolResult
from hive_agent.harness.api.exec import Exec
from hive_agent.harness.api.response import ToolUse
from hive_agent.harness.protocol import Ending, Outcome, Turn
from swarm_wire.codec import encode
from swarm_wire.errors import MailCode

MAX_CALLS = 64

_REASON = {"type": "string", "description": "Why you make this call, in a sentence. It is logged."}


class ReportArguments(Arguments):
    message: str
    success: bool


IDLE = Definition(
    "idle",
    "End your turn, since there is nothing to do for now. New mail starts the next.",
    Arguments,
)
REPORT_DONE = Definition(
    "report_done",
    "Report that your work is over: `success` says whether it went well, and `message` is your "
    "answer. You then rest until mail wakes you. Call it alone: beside other calls it is ignored.",
    ReportArguments,
)


def offered(tool: Definition) -> dict[str, Any]:
    """As the model is told of it."""
    schema = tool.schema
    schema["properties"] = {"reason": _REASON} | schema["properties"]
    schema["required"] = list(dict.fromkeys(["reason", *schema["required"]]))
    return {"name": tool.name, "description": tool.description, "input_schema": schema}


def not_run(call: ToolUse, why: str) -> ToolResult:
    return ToolError("not_run", why).result(call.name)


class Calls:
    """The calls of one turn."""

    def __init__(self, turn: Turn, want_a_reason: Container[str]) -> None:
        """`want_a_reason` names the tools that have a `reason` among their own arguments."""
        self._turn = turn
        self._want_a_reason = want_a_reason
        self._ids = Counter[str]()

    async def run(
        self, calls: Sequence[ToolUse], said: str, record: Callable[[ToolResult], None]
    ) -> Outcome | None:
        """`record` gets a result for each call. `said` is the last text of the turn so far."""
        outcome, stopped, any_failed = None, None, False
        for number, call in enumerate(calls):
            if number == MAX_CALLS:
                stopped = stopped or f"A response may make {MAX_CALLS} calls. Make this one again."
            if stopped:
                result = not_run(call, stopped)
            elif call.name == REPORT_DONE.name and len(calls) > 1:
                result = self._ignore_report(call)
            else:
                result, ending = await self._run_one(call, said)
                outcome = ending or outcome
            record(result)
            if not stopped:
                self._turn.saw_tool_result(call.id, result)
            any_failed |= result.is_error
            if result.is_error and call.name == Exec.definition.name:
                stopped = stopped or "An `exec` before it in the same response failed."
        # A model that has yet to see a failure cannot know that it has nothing to do.
        return None if any_failed else outcome

    async def _run_one(self, call: ToolUse, said: str) -> tuple[ToolResult, Outcome | None]:
        arguments, reason = self._log(call)
        try:
            if call.arguments is None:
                advice = "The arguments are not a JSON object. Mend them and call again."
                raise ToolError(MailCode.INVALID_ARGUMENTS, advice)
            if call.name == IDLE.name:
                IDLE.parse(arguments)
                result = "Your turn ends here, unless another call in this response has failed."
                return ToolResult(result), Outcome(Ending.ANSWERED, said or reason or "")
            if call.name == REPORT_DONE.name:
                report: ReportArguments = REPORT_DONE.parse(arguments)
                outcome = Outcome(Ending.ANSWERED, report.message, success=report.success)
                return ToolResult("Reported."), outcome
        except ToolError as error:
            return error.result(call.name), None
        return await self._turn.call_tool(call.name, arguments, self._id(call, arguments)), None

    def _id(self, call: ToolUse, arguments: dict[str, Any]) -> str:
        """Mail's id is made from this, and some endpoints number each response's calls anew."""
        digest = hashlib.sha256(encode([call.id, arguments])).hexdigest()
        self._ids[digest] += 1
        return f"{digest}#{self._ids[digest]}"

    def _ignore_report(self, call: ToolUse) -> ToolResult:
        self._log(call)
        self._turn.warn("report_ignored", "report_done was ignored, since it was not called alone")
        advice = "Warning: it counts only when it is called alone. Look at the other results first."
        return ToolError("ignored", advice).result(call.name)

    def _log(self, call: ToolUse) -> tuple[dict[str, Any], str | None]:
        """Returns the tool's own arguments, and the reason. A call with none is still run."""
        arguments = dict(call.arguments or {})
        take = arguments.get if call.name in self._want_a_reason else arguments.pop
        reason = str(take("reason", None) or "") or None
        self._turn.saw_tool_call(call.name, arguments, call.id, reason)
        return arguments, reason
