"""The `api` harness: our own tool loop on a Messages API endpoint.

Each iteration tells the model what is new, calls it, saves its reply, and runs its calls.
"""

import hashlib
import importlib
from typing import TYPE_CHECKING

import anyio

from hive_agent import models, prompts
from hive_agent.harness import Ending, Metered, Outcome, Role, Turn, Wants
from hive_agent.harness.api_calls import IDLE, REPORT_DONE, Calls, not_run, offered
from hive_agent.harness.api_history import History
from hive_agent.harness.api_reply import Reply
from hive_agent.journal import Journal
from hive_agent.spec import Spec
from hive_agent.tools.exec import shell
from swarm_wire import envelope
from swarm_wire.agent_inference import Effective
from swarm_wire.codec import encode

if TYPE_CHECKING:
    from hive_agent.harness.api_endpoint import Endpoint

_MAX_CUTS_IN_A_ROW = 3
_WHOLE = ("end_turn", "stop_sequence", "tool_use")


class ApiHarness:
    has_tools = True
    wants = Wants.MAIL

    def __init__(self, spec: Spec, journal: Journal, role: Role) -> None:
        self._spec = spec
        self._config = config = spec.config.api
        self._role = role
        self._system = f"{role.system_prompt}\n\n{prompts.TOOL_LOOP}"
        self._tools = [offered(tool) for tool in (*role.tools, IDLE, REPORT_DONE)]
        self._history = History(journal, role.journal_prefix, config.history_bytes)
        self._endpoint: Endpoint | None = None

    async def run_turn(self, turn: Turn, on: Effective) -> Outcome:
        setting = encode([models.model_id(on.model, self._config), self._system, self._tools])
        self._history.begin(hashlib.sha256(setting).hexdigest())
        outcome = await self._iterate(turn, on)
        if outcome.handled:
            self._history.settle()
        elif outcome.ending is Ending.FAILED:
            self._history.rewind()
        return outcome

    async def answer(self, prompt: str, on: Effective, meter: Metered) -> Outcome:
        """One call. It is offered `idle`, since some endpoints take no history without a tool."""
        told = [prompt, *await self._observe()]
        endpoint, messages = await self._open(), self._history.messages(told, thinking=False)
        if meter.must_halt:
            return Outcome(Ending.HALTED)
        reply = await endpoint.call(messages, [offered(IDLE)], on, meter)
        if isinstance(reply, Outcome):
            return reply
        whole = reply.stop_reason in _WHOLE and not reply.calls
        return Outcome(Ending.ANSWERED if whole else Ending.TURN_LIMIT, reply.text)

    async def close(self) -> None:
        if self._endpoint:
            await self._endpoint.close()

    async def _iterate(self, turn: Turn, on: Effective) -> Outcome:
        history, config, calls = self._history, self._config, Calls(turn, self._role.tools)
        told, said, unfinished, cuts = [turn.prompt], "", "", 0
        for _ in range(config.max_iterations):
            reply = await self._call_the_model(turn, on, told)
            if isinstance(reply, Outcome):
                return reply
            told, said, unfinished = [], unfinished + reply.text or said, ""
            if reply.stop_reason in _WHOLE:
                if not reply.calls:
                    return Outcome(Ending.ANSWERED, said)
                if outcome := await calls.run(reply.calls, said, history.add_result):
                    return outcome
                cuts = 0
                continue
            for call in reply.calls:
                history.add_result(not_run(call, "Your response was cut off."))
            if reply.stop_reason != "max_tokens":
                return _unknown_stop(turn, reply)
            turn.warn("max_tokens", f"a response was cut off at {config.max_tokens} tokens")
            if (cuts := cuts + 1) == _MAX_CUTS_IN_A_ROW:
                return _give_up(f"{cuts} responses in a row were cut off at max_tokens", said)
            only_text = reply.text and not reply.calls
            unfinished = said if only_text else ""
            told = [envelope.swarm_notice(prompts.GO_ON if only_text else prompts.CUT_OFF)]
        return _give_up(f"it met its limit of {config.max_iterations} iterations", said)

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
            if isinstance(reply, Reply) and reply.stop_reason == "model_context_window_exceeded":
                reply = Outcome(Ending.OVERFLOW, "the model's context window is full")
            if isinstance(reply, Reply):
                break
            if reply.ending is not Ending.OVERFLOW:
                return reply
            if turn.meter.must_halt:
                return Outcome(Ending.HALTED)
            if not history.halve():
                return Outcome(Ending.FAILED, reply.text)
            turn.warn("history_trimmed", f"trying with half of its history, after: {reply.text}")
        no_effort = f"the endpoint refuses effort {on.effort} for {on.model}, so none is sent"
        turn.notice("effort", None if endpoint.takes_effort(on) else no_effort)
        if reply.stop_reason == "refusal":
            return Outcome(Ending.FAILED, f"the model refused: {reply.text[:500]}".rstrip(": "))
        history.add(told, reply.blocks)
        return reply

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


def _give_up(why: str, said: str) -> Outcome:
    last = said and f" It last said: {said}"
    return Outcome(Ending.TURN_LIMIT, f"The turn was ended: {why}.{last}", success=False)


def _unknown_stop(turn: Turn, reply: Reply) -> Outcome:
    why = f"the model stopped for the unknown reason {(reply.stop_reason or '')[:80]!r}"
    turn.warn("unknown_stop_reason", why)
    return Outcome(Ending.UNKNOWN_STOP, f"{reply.text}\n\n[{why}]".lstrip())
