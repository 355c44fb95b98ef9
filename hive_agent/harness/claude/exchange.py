"""Follows what Claude Code says during one turn, and makes an `Outcome` of it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

import claude_agent_sdk as sdk

from hive_agent.core.metered import Metered
from hive_agent.core.toolbox import ToolResult
from hive_agent.harness.claude.bookmark import Bookmarked
from hive_agent.harness.failures import empty_reply, failure, refusal
from hive_agent.harness.protocol import Ending, Outcome, Turn
from swarm_wire.alerts import AlertCode

_MAX_UUIDS_LISTED = 64
# With any other error the request itself was sound.
_MAIL_MAY_BE_TO_BLAME = (None, "unknown", "invalid_request", "max_output_tokens")
# A Stop hook runs only once the model has answered.
_ANSWERED = (None, "completed", "stop_hook_prevented")
_TIMED_OUT = re.compile(r'MCP server ".+" tool ".+" timed out after .+')
_FULL = ("prompt_too_long", "blocking_limit", "rapid_refill_breaker")
_LIMIT_LINE = re.compile(
    r"(Claude( AI)? usage limit reached|You've hit your [\w' -]{0,30}limit|API Error: ).{0,300}"
)


@dataclass
class _Result(sdk.ResultMessage):
    error_type: str = ""
    error_code: str = ""


def with_api_error(result: sdk.ResultMessage, data: Mapping[str, Any]) -> sdk.ResultMessage:
    """Adds the type and the code of the API's error, from the line that `result` was parsed of."""
    kind, code = (str(data.get(f"api_error_{what}") or "") for what in ("type", "code"))
    return _Result(**vars(result), error_type=kind, error_code=code)


@dataclass
class Exchange:
    meter: Metered
    turn: Turn | None = None
    """None in a side conversation."""
    kept: Bookmarked | None = None
    unanswered: set[str] = field(default_factory=set)
    """The uuids of what we have said."""
    running_tools: set[str] = field(default_factory=set)
    halted: bool = False
    heard_anything: bool = False
    compacted: bool = False
    fell_back_to: str | None = None
    stuck: list[str] = field(default_factory=list)
    """What it said of each MCP call that it gave up waiting for."""
    _model_replied: bool = False
    _called_a_tool: bool = False
    _counted_no_tokens: bool = False
    """For the last response. A result counts those of the whole turn."""
    _blocked: str | None = None
    _refusal: str | None = None
    _answers: list[str] = field(default_factory=list)
    _said: str = ""
    _unlogged: str = ""
    """Text is the answer unless a call follows it."""
    _api_error: str | None = None
    _session: str | None = None
    _last_entry: str | None = None
    _last_call: str | None = None
    _resets: datetime | timedelta | None = None

    def hear(self, message: sdk.Message) -> Outcome | None:
        """Returns the outcome once there is one."""
        self.heard_anything = True
        if isinstance(message, sdk.SystemMessage):
            self._on_system(message)
        elif isinstance(message, sdk.RateLimitEvent):
            limit = message.rate_limit_info
            if limit.status == "rejected" and limit.resets_at:
                self._resets = datetime.fromtimestamp(limit.resets_at, UTC)
        elif isinstance(message, sdk.AssistantMessage):
            self._on_assistant(message)
        elif isinstance(message, sdk.UserMessage):
            self._on_user(message)
        elif isinstance(message, sdk.StreamEvent):
            self._model_replied = True
            self._counted_no_tokens = message.event.get("usage", {}).get("output_tokens") == 0
        elif isinstance(message, sdk.ResultMessage):
            return self._on_result(message)
        return None

    async def at_boundary(self, call_id: str | None) -> None:
        """Has the broker keep all but the newest results, which may not be in the file yet."""
        earlier, self._last_call = self._last_call, call_id
        if self.kept and self.turn and earlier:
            await self.kept.until_written(earlier)
            await self.turn.remember()

    def log_last_words(self, outcome: Outcome) -> None:
        """Those that no call has followed, and that are not the answer."""
        if self.turn:
            self.turn.saw_text(self._unlogged.rstrip().removesuffix(outcome.text.strip()))

    def _on_system(self, message: sdk.SystemMessage) -> None:
        data = message.data
        if message.subtype == "status" and self.turn:
            self.turn.set_compacting(data.get("status") == "compacting")
        elif message.subtype == "compact_boundary":
            self.compacted = True
        elif message.subtype in ("model_fallback", "model_refusal_fallback"):
            self.fell_back_to = str(data.get("fallback_model", "another model"))
            if message.subtype == "model_refusal_fallback" and self.turn:
                self.turn.warn("refusal", _why_refused(data))
        elif message.subtype == "model_refusal_no_fallback":
            self._refusal = _why_refused(data)
        elif data.get("prompt_submit_outcome", {}).get("kind") == "blocked_by_hook":
            self._blocked = str(data["prompt_submit_outcome"].get("reason") or "it gave no reason")
        elif message.subtype == "api_retry":
            # The last `retry-after` is all that it tells of one. It is counted from the next try.
            delay = timedelta(milliseconds=data.get("retry_delay_ms") or 0)
            self._resets = 2 * delay

    def _on_assistant(self, message: sdk.AssistantMessage) -> None:
        text = "".join(block.text for block in message.content if isinstance(block, sdk.TextBlock))
        self._api_error = message.error
        if self._api_error:
            return
        self._model_replied |= message.model != "<synthetic>"
        self._session, self._said, self._resets = message.session_id, text or self._said, None
        self._unlogged = "\n\n".join(filter(None, (self._unlogged, text)))
        for block in message.content:
            if isinstance(block, sdk.ToolUseBlock):
                self.running_tools.add(block.id)
                self._called_a_tool = True
                if self.turn:
                    self.turn.saw_text(self._unlogged)
                    self.turn.saw_tool_call(block.name, block.input, block.id)
                self._unlogged = ""
        if not _is_limit(text):
            self._keep(message.uuid)
        self._last_entry = message.uuid

    def _on_user(self, message: sdk.UserMessage) -> None:
        for block in message.content:
            if isinstance(block, sdk.ToolResultBlock):
                self.running_tools.discard(block.tool_use_id)
                result = ToolResult(text_of(block.content), bool(block.is_error))
                if result.is_error and _TIMED_OUT.fullmatch(result.text):
                    self.stuck.append(result.text)
                if self.turn:
                    self.turn.saw_tool_result(block.tool_use_id, result)
        self._keep(message.uuid)

    def _keep(self, entry: str | None) -> None:
        if self.kept and self._session and entry:
            self.kept.on_entry(self._session, entry)

    def _on_result(self, result: sdk.ResultMessage) -> Outcome | None:
        taken = result.user_message_uuids or ()
        self.unanswered.difference_update(taken)
        if not taken or len(taken) >= _MAX_UUIDS_LISTED:
            self.unanswered.clear()
        self.running_tools.clear()
        text = result.result or "; ".join(result.errors or ())
        if self.halted:
            return Outcome(Ending.HALTED)
        if result.subtype == "error_max_turns":
            return Outcome(Ending.TURN_LIMIT, self._said)
        if result.terminal_reason in _FULL:
            return Outcome(Ending.OVERFLOW, text or result.subtype)
        # Some gateways pass a limit off as an answer. But no model has written it.
        unwritten = self._counted_no_tokens or (result.usage or {}).get("output_tokens") == 0
        if unwritten and _is_limit(text):
            self._api_error = self._api_error or "rate_limit"
        if result.is_error or self._api_error:
            return self._failure(result, text or result.subtype)
        if self._blocked:
            return _unanswered(f"a UserPromptSubmit hook blocked the mail: {self._blocked}")
        if not self._model_replied or result.terminal_reason not in _ANSWERED:
            why = result.terminal_reason if self._model_replied else text
            return _unanswered(f"Claude Code ended the turn before the model had answered: {why}")
        if not (self._said.strip() or self._called_a_tool):
            return empty_reply()
        self._model_replied = False
        self._keep(self._last_entry)
        self._answers.append(text)
        self.log_last_words(Outcome(Ending.ANSWERED, text))
        self._unlogged = ""
        # Steering that just missed its boundary gets a result of its own.
        return None if self.unanswered else Outcome(Ending.ANSWERED, "\n\n".join(self._answers))

    def _failure(self, result: sdk.ResultMessage, text: str) -> Outcome:
        if result.stop_reason == "refusal":
            return refusal(self._refusal or text)
        kind, code = (
            (result.error_type, result.error_code) if isinstance(result, _Result) else ("", "")
        )
        named = list(filter(None, (kind, code)))
        return failure(
            f"{text} ({', '.join(named)})" if named else text,
            result.api_error_status or 0,
            outage=self._api_error not in _MAIL_MAY_BE_TO_BLAME,
            kind=kind,
            code=code,
            resets=self._resets,
        )


def _unanswered(text: str) -> Outcome:
    mend = "mend the hook, or take its file out of `setting_sources`"
    return Outcome(Ending.OUTAGE, text, alert_code=AlertCode.HARNESS_FAILING, mend=mend)


def _why_refused(data: Mapping[str, Any]) -> str:
    category = data.get("api_refusal_category") or "no category"
    explanation = data.get("api_refusal_explanation") or "it gave no explanation"
    return f"the model refused ({category}): {explanation}"


def text_of(content: str | list[dict[str, Any]] | None) -> str:
    """Of a tool's result."""
    if isinstance(content, list):
        return "\n".join(str(part.get("text") or f"[{part.get('type')}]") for part in content)
    return content or ""


def _is_limit(text: str) -> bool:
    return _LIMIT_LINE.fullmatch(text.strip()) is not None
