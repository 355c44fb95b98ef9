"""The loop. Each iteration tells the model what is new, saves its response, and runs its calls."""

import hashlib
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hive_agent.core import prompts
from hive_agent.core.imports import import_in_a_thread
from hive_agent.core.journal import Journal
from hive_agent.core.metered import Metered
from hive_agent.core.spec import Spec
from hive_agent.core.toolbox import Tool
from hive_agent.harness.api import models
from hive_agent.harness.api.calls import IDLE, REPORT_DONE, Calls, not_run, offered
from hive_agent.harness.api.config import api_config
from hive_agent.harness.api.declaration import KIND
from hive_agent.harness.api.exec import Exec, shell
from hive_agent.harness.api.history import History, Iteration, as_messages
from hive_agent.harness.api.response import Response, ToolUse
from hive_agent.harness.failures import PLAIN_STOPS, cannot_launch, empty_reply
from hive_agent.harness.protocol import Ending, Harness, Outcome, Persona, Turn
from hive_agent.sandbox.policy import Needs
from hive_agent.sandbox.sandbox import Sandbox
from swarm_wire import envelope
from swarm_wire.agent_inference import Effective
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.mailbox import MailKey
from swarm_wire.codec import encode
from swarm_wire.errors import SwarmError

if TYPE_CHECKING:
    from hive_agent.harness.api.endpoint import Endpoint

_MAX_CUTS_IN_A_ROW = 3
_MAX_SIDE_CALLS = 3
_NO_TOOLS = "No tool runs in this side conversation. Answer in plain text, from what you know."


@dataclass
class _Words:
    """What the model has said in one turn."""

    last: str = ""
    cuts_in_a_row: int = 0
    goes_on: bool = False
    """Whether its next text is the rest of the last."""

    def hear(self, response: Response) -> None:
        cut = response.stop_reason == "max_tokens"
        if self.goes_on:
            self.last += response.text
        elif response.text:
            self.last = response.text
        self.goes_on = cut and bool(response.text) and not response.calls
        self.cuts_in_a_row = self.cuts_in_a_row + 1 if cut else 0


class ApiHarness(Harness):
    kind = KIND

    def __init__(self, spec: Spec, journal: Journal, sandbox: Sandbox, persona: Persona) -> None:
        super().__init__(spec, journal, sandbox, persona)
        self._config = config = api_config(spec.config)
        self._want_a_reason = {t.name for t in persona.tools if "reason" in t.schema["properties"]}
        in_a_sandbox = [prompts.SANDBOX] * (config.exec and sandbox.kind.isolates)
        self._system = "\n\n".join([persona.system_prompt, prompts.TOOL_LOOP, *in_a_sandbox])
        self._tools = [offered(tool) for tool in (*persona.tools, IDLE, REPORT_DONE)]
        self._history = History(journal, persona.journal_prefix, config.history_bytes)
        self._endpoint: Endpoint | None = None
        self._iterations = 0
        self._cut_short: set[MailKey] = set()
        """The mail of a turn that an outage or the budget has ended. Its iterations count on."""

    @staticmethod
    def tools_for(spec: Spec, sandbox: Sandbox) -> list[Tool]:
        return [Exec(spec, sandbox)] if api_config(spec.config).exec else []

    @property
    def memory(self) -> History:
        return self._history

    @property
    def reads_files(self) -> bool:
        return self._config.exec

    async def run_turn(self, turn: Turn, on: Effective) -> Outcome:
        self._history.begin(self._setting(on))
        if not turn.mail <= self._cut_short:
            self._iterations = 0
        self._cut_short = set()
        outcome = await self._iterate(turn, on)
        if outcome.ending in (Ending.OUTAGE, Ending.HALTED):
            self._cut_short = turn.mail
        elif outcome.ending is Ending.FAILED:
            self._history.withhold_last_results()
        return outcome

    async def run_aside(self, prompt: str, on: Effective, meter: Metered) -> Outcome:
        """Its requests begin as a turn's do, tools and all, so that they hit the prompt cache.

        `tool_choice` would spoil that too, so a call is refused instead.
        """
        if problem := self._check_sandbox():
            return problem
        told: tuple[str, ...] = (envelope.swarm_notice(_NO_TOOLS), prompt, *await self._observe())
        endpoint, steps = await self._open(), self._history.steps(self._setting(on))
        for _ in range(_MAX_SIDE_CALLS):
            if meter.must_halt:
                return Outcome(Ending.HALTED)
            response = await endpoint.call(
                as_messages([*steps, Iteration(0, told)]), self._tools, on, meter
            )
            if isinstance(response, Outcome):
                return response
            if response.stop_reason not in PLAIN_STOPS:
                break
            match response.calls:
                case [ToolUse(name=REPORT_DONE.name, arguments={"message": str(message)})]:
                    return Outcome(Ending.ANSWERED, message)
                case [] if response.text:
                    return Outcome(Ending.ANSWERED, response.text)
                case []:
                    return empty_reply()
            refusals = tuple(not_run(call, _NO_TOOLS) for call in response.calls)
            steps, told = [*steps, Iteration(0, told, tuple(response.blocks), refusals)], ()
        return Outcome(Ending.TURN_LIMIT, response.text)

    async def start_afresh(self) -> None:
        self._history.start_afresh()

    async def close(self) -> None:
        if self._endpoint:
            await self._endpoint.close()

    async def _iterate(self, turn: Turn, on: Effective) -> Outcome:
        history, config, calls = self._history, self._config, Calls(turn, self._want_a_reason)
        told, words, has_acted = [turn.prompt], _Words(), False
        while self._iterations < config.max_iterations:
            # A model that has said or done something may just have no more to say.
            response = await self._call_the_model(turn, on, told, has_acted or bool(words.last))
            if isinstance(response, Outcome):
                return response
            self._iterations += 1
            words.hear(response)
            if response.stop_reason in PLAIN_STOPS:
                if not response.calls:
                    return Outcome(Ending.ANSWERED, words.last)
                turn.saw_text(response.text)
                if outcome := await calls.run(response.calls, words.last, history.add_result):
                    return outcome
                await turn.remember()
                told, has_acted = [], True
                continue
            for call in response.calls:
                history.add_result(not_run(call, "Your response was cut off."))
            if response.stop_reason != "max_tokens":
                return _unknown_stop(turn, response)
            turn.warn("max_tokens", f"a response was cut off at {config.max_tokens} tokens")
            if (cuts := words.cuts_in_a_row) == _MAX_CUTS_IN_A_ROW:
                return _give_up(f"{cuts} responses in a row were cut off at max_tokens", words)
            if not words.goes_on:  # Otherwise the answer will have it.
                turn.saw_text(response.text)
            told = [envelope.swarm_notice(prompts.GO_ON if words.goes_on else prompts.CUT_OFF)]
        return _give_up(f"it met its limit of {config.max_iterations} iterations", words)

    async def _call_the_model(
        self, turn: Turn, on: Effective, told: list[str], may_be_empty: bool
    ) -> Response | Outcome:
        """Saves the response, with `told` and all else that was new to the model."""
        history, endpoint = self._history, await self._open()
        if problem := self._check_sandbox():
            return problem
        observation = [] if turn.meter.must_halt else await self._observe()
        if turn.meter.must_halt:
            return Outcome(Ending.HALTED)
        told = [*told, *filter(None, [turn.steer()]), *observation]
        if history.keep_within_bound():
            turn.warn("history_trimmed", "the oldest of its history was dropped")
        while True:
            response = await endpoint.call(history.messages(told), self._tools, on, turn.meter)
            if isinstance(response, Response):
                break
            if response.ending is not Ending.OVERFLOW:
                return response
            if not history.halve():
                return Outcome(Ending.FAILED, response.text)
            if turn.meter.must_halt:
                return Outcome(Ending.HALTED)
            turn.warn("history_trimmed", f"trying with less of its history, after: {response.text}")
        no_effort = f"the endpoint refuses effort {on.effort} for {on.model}, so none is sent"
        alert = Alert(AlertCode.EFFORT_REFUSED, no_effort, "set another effort or model")
        turn.alert("effort", None if endpoint.takes_effort(on) else alert)
        if not (response.blocks or may_be_empty):
            return empty_reply()
        history.add(told, response.blocks)
        return response

    def _setting(self, on: Effective) -> str:
        setting = encode([models.model_id(on.model, self._config), self._system, self._tools])
        return hashlib.sha256(setting).hexdigest()

    def _check_sandbox(self) -> Outcome | None:
        """Otherwise every command could fail, and the model would answer all the same."""
        try:
            if self.kind.starts_programs(self._spec.config):
                self._sandbox.check()
                self._sandbox.policy_for(Needs())
        except SwarmError as error:
            return cannot_launch(error)
        return None

    async def _observe(self) -> list[str]:
        if not (command := self._config.observe):
            return []
        result = await shell(command, self._spec, self._sandbox)
        return [envelope.observation(f"$ {command}\n{result.text}")]

    async def _open(self) -> "Endpoint":
        if self._endpoint is None:
            await import_in_a_thread(f"{__package__}.endpoint")
            from hive_agent.harness.api.endpoint import Endpoint

            self._endpoint = self._endpoint or Endpoint(
                self._spec.config, self._sandbox.gateway, self._system
            )
        return self._endpoint


def _give_up(why: str, words: _Words) -> Outcome:
    last = words.last and f" It last said: {words.last}"
    return Outcome(Ending.TURN_LIMIT, f"The turn was ended: {why}.{last}", success=False)


def _unknown_stop(turn: Turn, response: Response) -> Outcome:
    why = f"the model stopped for the unknown reason {(response.stop_reason or '')[:80]!r}"
    turn.warn("unknown_stop_reason", why)
    return Outcome(Ending.UNKNOWN_STOP, f"{response.text}\n\n[{why}]".lstrip())


HARNESS = ApiHarness
