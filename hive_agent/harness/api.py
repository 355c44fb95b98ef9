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
from hive_agent.harness.api_history import History, Step, as_messages
from hive_agent.harness.api_reply import Reply, ToolUse
from hive_agent.harness.failures import PLAIN_STOPS, no_workdir
from hive_agent.journal import Journal
from hive_agent.spec import Spec
from hive_agent.tools.exec import shell
from swarm_wire import envelope
from swarm_wire.agent_inference import Effective
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.mailbox import MailKey
from swarm_wire.codec import encode
from swarm_wire.errors import SwarmError

if TYPE_CHECKING:
    from hive_agent.harness.api_endpoint import Endpoint

_MAX_CUTS_IN_A_ROW = 3
_MAX_SIDE_CALLS = 3
_NO_TOOLS = "No tool runs in this side conversation. Answer in plain text, from what you know."
_EMPTY = "the model's reply was empty"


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
        self._cut_short: set[MailKey] = set()
        """The mail of a turn that an outage or the budget has ended. Its iterations count on."""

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

    async def answer(self, prompt: str, on: Effective, meter: Metered) -> Outcome:
        """Its requests begin as a turn's do, tools and all, so that they hit the prompt cache.

        `tool_choice` would spoil that too, so a call is refused instead.
        """
        if problem := self._check_workdir():
            return problem
        told: tuple[str, ...] = (envelope.swarm_notice(_NO_TOOLS), prompt, *await self._observe())
        endpoint, steps = await self._open(), self._history.steps(self._setting(on))
        for _ in range(_MAX_SIDE_CALLS):
            if meter.must_halt:
                return Outcome(Ending.HALTED)
            reply = await endpoint.call(
                as_messages([*steps, Step(0, told)]), self._tools, on, meter
            )
            if isinstance(reply, Outcome):
                return reply
            if reply.stop_reason not in PLAIN_STOPS:
                break
            match reply.calls:
                case [ToolUse(name=REPORT_DONE.name, arguments={"message": str(message)})]:
                    return Outcome(Ending.ANSWERED, message)
                case [] if reply.text:
                    return Outcome(Ending.ANSWERED, reply.text)
                case []:
                    return Outcome(Ending.FAILED, _EMPTY)
            refusals = tuple(not_run(call, _NO_TOOLS) for call in reply.calls)
            steps, told = [*steps, Step(0, told, tuple(reply.blocks), refusals)], ()
        return Outcome(Ending.TURN_LIMIT, reply.text)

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
            reply = await self._call_the_model(turn, on, told, has_acted or bool(words.last))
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
                told, has_acted = [], True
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

    async def _call_the_model(
        self, turn: Turn, on: Effective, told: list[str], may_be_empty: bool
    ) -> Reply | Outcome:
        """Saves the reply, with `told` and all else that was new to the model."""
        history, endpoint = self._history, await self._open()
        if problem := self._check_workdir():
            return problem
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
            if reply.ending is not Ending.OVERFLOW:
                return reply
            if not history.halve():
                return Outcome(Ending.FAILED, reply.text)
            if turn.meter.must_halt:
                return Outcome(Ending.HALTED)
            turn.warn("history_trimmed", f"trying with less of its history, after: {reply.text}")
        no_effort = f"the endpoint refuses effort {on.effort} for {on.model}, so none is sent"
        alert = Alert(AlertCode.EFFORT_REFUSED, no_effort, "set another effort or model")
        turn.alert("effort", None if endpoint.takes_effort(on) else alert)
        if not (reply.blocks or may_be_empty):
            return Outcome(Ending.FAILED, _EMPTY)
        history.add(told, reply.blocks)
        return reply

    def _setting(self, on: Effective) -> str:
        setting = encode([models.model_id(on.model, self._config), self._system, self._tools])
        return hashlib.sha256(setting).hexdigest()

    def _check_workdir(self) -> Outcome | None:
        """Without one every command would fail, and the model would answer all the same."""
        try:
            if self._config.exec or self._config.observe:
                self._spec.make_workdir()
        except SwarmError as error:
            return no_workdir(error)
        return None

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
