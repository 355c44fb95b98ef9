"""The `api` harness: our own tool loop on a Messages API endpoint.

Each iteration tells the model what is new, calls it, saves its reply, and runs its calls.
"""

import hashlib
import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING

import anyio

from hive_agent import models, prompts
from hive_agent.harness import Ending, Metered, Outcome, Role, Turn, Wants
from hive_agent.harness.api_calls import IDLE, REPORT_DONE, Calls, not_run, offered
from hive_agent.harness.api_history import History
from hive_agent.harness.api_reply import Reply, ToolUse
from hive_agent.harness.failures import PLAIN_STOPS
from hive_agent.inbox import MAX_ATTEMPTS
from hive_agent.journal import Journal
from hive_agent.spec import Spec
from hive_agent.tools.exec import shell
from swarm_wire import envelope
from swarm_wire.agent_inference import Effective
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.codec import encode

if TYPE_CHECKING:
    from hive_agent.harness.api_endpoint import Endpoint

_MAX_CUTS_IN_A_ROW = 3
_FAILURES_BEFORE_A_FRESH_START = MAX_ATTEMPTS - 1


@dataclass
class _Words:
    """What the model has said in one turn."""

    last: str = ""
    cuts_in_a_row: int = 0
    goes_on: bool = False
    """Whether its next text is the rest of the last."""

    def hear(self, reply: Reply) -> None:
        cut = reply.stop_reason == "max_tokens"
        if self.goes_on:
            self.last += reply.text
        elif reply.text:
            self.last = reply.text
        self.goes_on = cut and bool(reply.text) and not reply.calls
        self.cuts_in_a_row = self.cuts_in_a_row + 1 if cut else 0


class ApiHarness:
    has_tools = True
    wants = Wants.MAIL

    def __init__(self, spec: Spec, journal: Journal, role: Role) -> None:
        self._spec = spec
        self._config = config = spec.config.api
        self._want_a_reason = {t.name for t in role.tools if "reason" in t.schema["properties"]}
        self._system = f"{role.system_prompt}\n\n{prompts.TOOL_LOOP}"
        self._tools = [offered(tool) for tool in (*role.tools, IDLE, REPORT_DONE)]
        self._history = History(journal, role.journal_prefix, config.history_bytes)
        self._endpoint: Endpoint | None = None
        self._iterations = 0
        """Counted on when a turn that an outage or the budget has ended runs again."""
        self._failures_in_a_row = 0

    async def run_turn(self, turn: Turn, on: Effective) -> Outcome:
        setting = encode([models.model_id(on.model, self._config), self._system, self._tools])
        self._history.begin(hashlib.sha256(setting).hexdigest())
        outcome = Outcome(Ending.INTERRUPTED)
        try:
            outcome = await self._iterate(turn, on)
        finally:
            if outcome.ending not in (Ending.OUTAGE, Ending.HALTED):
                self._iterations = 0
        if outcome.ending is Ending.FAILED:
            self._failures_in_a_row += 1
            self._history.withhold_last_results()
        elif outcome.handled:
            self._failures_in_a_row = 0
        return outcome

    async def answer(self, prompt: str, on: Effective, meter: Metered) -> Outcome:
        """One call, whose answer may be a text or a report."""
        told = [prompt, *await self._observe()]
        endpoint, messages = await self._open(), self._history.messages(told, thinking=False)
        if meter.must_halt:
            return Outcome(Ending.HALTED)
        reply = await endpoint.call(messages, [offered(REPORT_DONE)], on, meter)
        if isinstance(reply, Outcome):
            return reply
        whole = reply.stop_reason in PLAIN_STOPS
        match reply.calls:
            case [ToolUse(name=REPORT_DONE.name, arguments={"message": str(message)})] if whole:
                return Outcome(Ending.ANSWERED, message)
            case [] if whole:
                return Outcome(Ending.ANSWERED, reply.text)
        return Outcome(Ending.TURN_LIMIT, reply.text)

    async def close(self) -> None:
        if self._endpoint:
            await self._endpoint.close()

    async def _iterate(self, turn: Turn, on: Effective) -> Outcome:
        history, config, calls = self._history, self._config, Calls(turn, self._want_a_reason)
        told, words = [turn.prompt], _Words()
        while self._iterations < config.max_iterations:
            reply = await self._call_the_model(turn, on, told)
            if isinstance(reply, Outcome):
                return reply
            self._iterations += 1
            words.hear(reply)
            if reply.stop_reason in PLAIN_STOPS:
                if not reply.calls:
                    return Outcome(Ending.ANSWERED, words.last)
                turn.saw_text(reply.text)
                if outcome := await calls.run(reply.calls, words.last, history.add_result):
                    return outcome
                told = []
                continue
            for call in reply.calls:
                history.add_result(not_run(call, "Your response was cut off."))
            if reply.stop_reason != "max_tokens":
                return _unknown_stop(turn, reply)
            turn.warn("max_tokens", f"a response was cut off at {config.max_tokens} tokens")
            if (cuts := words.cuts_in_a_row) == _MAX_CUTS_IN_A_ROW:
                return _give_up(f"{cuts} responses in a row were cut off at max_tokens", words)
            told = [envelope.swarm_notice(prompts.GO_ON if words.goes_on else prompts.CUT_OFF)]
        return _give_up(f"it met its limit of {config.max_iterations} iterations", words)

    async def _call_the_model(self, turn: Turn, on: Effective, told: list[str]) -> Reply | Outcome:
        """Saves the reply, with `told` and all else that was new to the model."""
        history, endpoint = self._history, await self._open()
        observation = [] if turn.meter.must_halt else await self._observe()
        if turn.meter.must_halt:
            return Outcome(Ending.HALTED)
        told = [*told, *filter(None, [turn.steer()]), *observation]
        if history.keep_within_bound():
            turn.warn("history_trimmed", "the oldest of its history was dropped")
        while True:
            reply = await endpoint.call(history.messages(told), self._tools, on, turn.meter)
            if isinstance(reply, Reply):
                break
            if reply.ending is Ending.OUTAGE:
                return reply
            if not self._make_way(reply):
                return Outcome(Ending.FAILED, reply.text)
            if turn.meter.must_halt:
                return Outcome(Ending.HALTED)
            turn.warn("history_trimmed", f"trying with less of its history, after: {reply.text}")
        no_effort = f"the endpoint refuses effort {on.effort} for {on.model}, so none is sent"
        alert = Alert(AlertCode.EFFORT_REFUSED, no_effort, "set another effort or model")
        turn.alert("effort", None if endpoint.takes_effort(on) else alert)
        history.add(told, reply.blocks)
        return reply

    def _make_way(self, problem: Outcome) -> bool:
        """Returns whether a try with less history is worth making."""
        if problem.ending is Ending.OVERFLOW:
            return self._history.halve()
        # Before the mail is given up: if the history is to blame, all later mail would fail too.
        last_try = self._failures_in_a_row >= _FAILURES_BEFORE_A_FRESH_START
        return last_try and self._history.start_afresh()

    async def _observe(self) -> list[str]:
        if not (command := self._config.observe):
            return []
        return [envelope.observation(f"$ {command}\n{(await shell(command, self._spec)).text}")]

    async def _open(self) -> "Endpoint":
        if self._endpoint is None:
            # The package takes a second to import, and heartbeats should not wait for that.
            await anyio.to_thread.run_sync(importlib.import_module, f"{__name__}_endpoint")
            from hive_agent.harness.api_endpoint import Endpoint

            self._endpoint = self._endpoint or Endpoint(self._spec.config, self._system)
        return self._endpoint


def _give_up(why: str, words: _Words) -> Outcome:
    last = words.last and f" It last said: {words.last}"
    return Outcome(Ending.TURN_LIMIT, f"The turn was ended: {why}.{last}", success=False)


def _unknown_stop(turn: Turn, reply: Reply) -> Outcome:
    why = f"the model stopped for the unknown reason {(reply.stop_reason or '')[:80]!r}"
    turn.warn("unknown_stop_reason", why)
    return Outcome(Ending.UNKNOWN_STOP, f"{reply.text}\n\n[{why}]".lstrip())
