"""Follows one turn of an ACP agent, and makes an `Outcome` of it.

What the gateway has seen beats what the agent says: Codex calls a 429 a success.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import anyio

from hive_agent.core.metered import Metered
from hive_agent.core.spec import Spec
from hive_agent.core.toolbox import ToolResult
from hive_agent.gateway.calls import CallReport
from hive_agent.harness.acp.messages import Update
from hive_agent.harness.acp.permits import SWARMS_OWN, Use
from hive_agent.harness.acp.preset import Preset, text_of
from hive_agent.harness.acp.seen_calls import SeenCalls
from hive_agent.harness.failures import empty_reply, harness_failing, refusal, silent_for
from hive_agent.harness.protocol import Ending, Outcome, Turn
from hive_agent.sandbox.launch import Launch
from swarm_wire.alerts import Alert, AlertCode

_MAX_HELD_CHARS = 32 * 2**20
_MAX_OPEN_CALLS = 1000
_MAX_CALLS_ASIDE = 8
_LATE_SECONDS = 2
"""For a report that has been overtaken by a question about the same call."""
_SILENCES_FOR_A_TOOL = 12


@dataclass
class _Call:
    update: Update
    use: Use | None = None
    """Once it has been logged."""
    output: list[str] = field(default_factory=list)


@dataclass
class Exchange:
    spec: Spec
    preset: Preset
    launch: Launch
    meter: Metered
    turn: Turn | None
    """None in a side conversation."""

    def __post_init__(self) -> None:
        self._calls: dict[str, _Call] = {}
        self._said: list[list[str]] = []
        """The pieces of each message. They are the answer, unless a call follows."""
        self._last_message: str | None = None
        self._last_logged = ""
        self._held_chars = 0
        self._has_acted = False
        self._waits = 0
        self._heard_at = time.monotonic()
        self._seen = SeenCalls()
        self._ended: Outcome | None = None
        self.prompts = 0
        self.has_begun = False
        """Whether the model has said or done anything."""

    @property
    def runs_a_tool(self) -> bool:
        return bool(self._calls or self._waits)

    @property
    def was_turned_away(self) -> bool:
        """Whether the prompt has been sent to the model, with nothing but errors to show."""
        return bool(self._seen.failed) and not self.has_begun

    # What happens

    def hear(self, update: Update) -> None:
        self._heard_at = time.monotonic()
        if update.session_update == "agent_message_chunk":
            self._on_text(update)
        elif update.session_update in ("tool_call", "tool_call_update"):
            self._on_call(update)

    def on_model_call(self, report: CallReport) -> None:
        self._seen.add(report, is_the_programs=self._are_its_own)

    async def until_it_runs(self, call_id: str) -> None:
        with anyio.move_on_after(_LATE_SECONDS):
            while not (call := self._calls.get(call_id)) or call.update.status != "in_progress":
                await anyio.sleep(0.005)

    async def call_that_runs(self, command: str) -> str | None:
        with anyio.move_on_after(_LATE_SECONDS):
            while True:
                for call_id, call in self._calls.items():
                    if self.preset.use_of(call.update, self.spec).command == command:
                        return call_id
                await anyio.sleep(0.005)
        return None

    def asked_about(self, update: Update, use: Use | None = None) -> Use:
        """Logs a call that is about to be judged."""
        call = self._merge(update)
        use = use or self.preset.use_of(call.update, self.spec)
        self._log(call, use)
        return use

    def refused(self, call_id: str, why: str) -> None:
        if (call := self._calls.pop(call_id, None)) and self.turn:
            self._log_result(call, ToolResult(why, is_error=True))

    def saw_call(self, call_id: str, use: Use) -> None:
        self._has_acted = self.has_begun = True
        self._last_logged = self._take_text() or self._last_logged
        if self.turn:
            self.turn.saw_tool_call(use.tool, use.arguments, call_id)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """For a person, or for one of the swarm's tools. Those keep their own deadlines."""
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1
            self._heard_at = time.monotonic()

    # How it ends

    def end(self, outcome: Outcome) -> None:
        self._ended = outcome

    def cut_short(self) -> Outcome | None:
        """If it is not to be waited for any longer."""
        session, now = self.launch.session, time.monotonic()
        silence = self.spec.config.silence_seconds
        quiet = now - max(self._heard_at, session.heard_at)
        if self._ended or self.meter.was_halted:
            return self._ended or Outcome(Ending.HALTED)
        if self.turn is None and self._seen.good > _MAX_CALLS_ASIDE:
            return Outcome(Ending.TURN_LIMIT, self._answer() or self._last_logged)
        if self._waits:
            return None
        if self._are_its_own and self._seen.are_hopeless(
            one_is_under_way=session.calls_in_flight > 0
        ):
            return self._seen.outcome()
        if session.calls_in_flight:
            return silent_for(silence) if now - session.heard_at > silence else None
        if self._calls:
            return self._stuck(quiet, silence)
        text = f"{self.spec.kind.title} said nothing for {silence:g} s, and was ended"
        return harness_failing(text) if quiet > silence else None

    def stopped(self, reason: str) -> Outcome:
        """For a prompt that has its response."""
        text = self._answer()
        if known := self.known_cause():
            return known
        if reason == "refusal":
            return refusal(f"the model refused: {text or 'it gave no explanation'}")
        if reason == "max_tokens" and not text:
            return Outcome(Ending.OVERFLOW, "the conversation no longer fits the model")
        if reason == "cancelled":
            return Outcome(Ending.FAILED, f"{self.spec.kind.title} cancelled the turn by itself")
        if self.preset.asks_first and not self._seen.good:
            return harness_failing(f"{self.spec.kind.title} did not call the model: {text}")
        if not (text or self._has_acted):
            return empty_reply()
        self._said = []
        limits = dict.fromkeys(("max_tokens", "max_turn_requests"), Ending.TURN_LIMIT)
        ending = {"end_turn": Ending.ANSWERED, **limits}.get(reason, Ending.UNKNOWN_STOP)
        return Outcome(ending, text, fell_back_to=self._seen.fell_back_to)

    def known_cause(self) -> Outcome | None:
        if self.meter.was_halted:
            return Outcome(Ending.HALTED)
        return self._ended or self._seen.outcome()

    def log_last_words(self) -> None:
        """Those that no call has followed, and that are not the answer."""
        if not self._seen.failed:  # Or they are the program's own account of the error.
            self._take_text()
        for call in self._calls.values():
            if output := "".join(call.output):  # Of a command that runs on, or was cut short.
                self._log_result(call, ToolResult(output))
        if self.turn:
            self.turn.alert("stuck tools")

    @property
    def _are_its_own(self) -> bool:
        """While a command runs, a call of the model may be that command's."""
        return bool(self.preset.own_header) or not self._calls

    def _answer(self) -> str:
        messages = self.preset.answer_among(list(map("".join, self._said)), self.prompts)
        return "\n\n".join(messages).strip()

    def _stuck(self, quiet: float, silence: float) -> Outcome | None:
        limit = _SILENCES_FOR_A_TOOL * silence
        mend = "raise `silence_seconds` if it needs longer"
        if self.turn:
            text = f"a tool has been silent for {silence:g} s, and will be ended at {limit:g} s"
            alert = Alert(AlertCode.TOOL_STUCK, text, mend)
            self.turn.alert("stuck tools", alert if quiet > silence else None)
        text = f"a tool was silent for {limit:g} s, and was ended"
        stuck = Outcome(Ending.OUTAGE, text, alert_code=AlertCode.TOOL_STUCK, mend=mend)
        return stuck if quiet > limit else None

    def _on_text(self, chunk: Update) -> None:
        text = text_of(chunk.blocks)
        if self.preset.is_its_own_remark(chunk):
            if self.turn and not self._seen.failed:
                self.turn.warn("harness", text.strip())
            return
        if not self._said or chunk.message_id != self._last_message:
            self._said.append([])
        self._last_message = chunk.message_id
        self._said[-1].append(self._held(text))
        self.has_begun |= not self._seen.failed

    def _on_call(self, update: Update) -> None:
        if update.session_update == "tool_call_update" and update.tool_call_id not in self._calls:
            return  # It was refused, or began in an earlier turn.
        call = self._merge(update)
        call.output.append(self._held(self.preset.output_in(update)))
        has_ended = call.update.status in ("completed", "failed")
        if has_ended or (call.update.status == "in_progress" and not self.preset.asks_first):
            self._log(call, self.preset.use_of(call.update, self.spec))
        if has_ended:
            del self._calls[update.tool_call_id]
            output = "".join(call.output)
            self._held_chars -= len(output)
            self._log_result(call, self.preset.result_of(call.update, output))

    def _merge(self, update: Update) -> _Call:
        call = self._calls.setdefault(update.tool_call_id, _Call(update))
        call.update = update.over(call.update)
        if len(self._calls) > _MAX_OPEN_CALLS:
            self._overran(f"has more than {_MAX_OPEN_CALLS} calls open")
        return call

    def _log(self, call: _Call, use: Use) -> None:
        """The swarm's own tools are logged where they run, with their real arguments."""
        if call.use is None:
            call.use = use
            if not use.tool.startswith(SWARMS_OWN):
                self.saw_call(call.update.tool_call_id, use)

    def _log_result(self, call: _Call, result: ToolResult) -> None:
        if self.turn and call.use and not call.use.tool.startswith(SWARMS_OWN):
            self.turn.saw_tool_result(call.update.tool_call_id, result)
            if call.use.command:
                self.launch.explain(result.text, self.spec.workdir)

    def _take_text(self) -> str:
        text, self._said = "\n\n".join(map("".join, self._said)), []
        self._held_chars -= len(text)
        if self.turn:
            self.turn.saw_text(text)
        return text

    def _held(self, text: str) -> str:
        if self._held_chars + len(text) > _MAX_HELD_CHARS:
            self._overran(f"said more than {_MAX_HELD_CHARS:,} characters at a stretch")
            return ""
        self._held_chars += len(text)
        return text

    def _overran(self, what: str) -> None:
        self.end(Outcome(Ending.FAILED, f"{self.spec.kind.title} {what}, and was ended"))
