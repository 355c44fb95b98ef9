"""One Claude Code process, driven through claude-agent-sdk."""

import asyncio
import logging
import re
import time
import uuid
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio
import claude_agent_sdk as sdk
from claude_agent_sdk._internal.message_parser import parse_message

from hive_agent.core.spec import Spec
from hive_agent.core.toolbox import ToolResult, turn_is_over
from hive_agent.harness.claude import options as claude_options
from hive_agent.harness.claude.cloud_cost import CloudCost
from hive_agent.harness.claude.exchange import Exchange, with_api_error
from hive_agent.harness.claude.options import Setup
from hive_agent.harness.claude.servers import Servers
from hive_agent.harness.claude.tools import Tools, decision
from hive_agent.harness.failures import PLAIN_STOPS, silent_for
from hive_agent.harness.mcp_server import mcp_server
from hive_agent.harness.protocol import Ending, Outcome, Persona
from hive_agent.sandbox.launch import Launch
from swarm_host.config.providers import ANTHROPIC
from swarm_host.config.run_keys import OWN_MCP_SERVER
from swarm_wire.alerts import Alert, AlertCode

_log = logging.getLogger(__name__)
# The SDK logs each failure that it also raises.
logging.getLogger("claude_agent_sdk").setLevel(logging.CRITICAL)

UNEXPECTED_TURN = "unexpected turn"
"""The topic of that alert."""

_MAX_UNREAD = 256
_PROBE_EVERY_SECONDS = 5
_FROZEN_SECONDS = 30
_LOG_LINE = re.compile(r"\d{4}-\S+Z \[[A-Z]+\] ")


class CannotStart(Exception):
    pass


class NoSuchHistory(CannotStart):
    pass


class ClaudeProcess:
    def __init__(
        self,
        spec: Spec,
        persona: Persona,
        setup: Setup,
        launch: Launch,
        cloud_cost: CloudCost | None,
        *,
        side: bool,
    ) -> None:
        self._spec = spec
        self._persona = persona
        self.setup = setup
        self.launch = launch
        self._cloud_cost = cloud_cost
        self._side = side
        self._client = sdk.ClaudeSDKClient()
        self.servers = Servers(self._client, claude_options.mcp_servers(spec, setup.project))
        self._tools = Tools(spec, setup, launch, self.servers, only_reads=side)
        self._tasks: list[asyncio.Task[None]] = []
        self._unread: asyncio.Queue[sdk.Message | None] = asyncio.Queue(_MAX_UNREAD)
        self._stderr: deque[str] = deque(maxlen=3)
        self._exchange: Exchange | None = None
        self._answered: Exchange | None = None
        """The last turn, from its answer until the next one begins."""
        self.ran_unasked = False
        self._heard_at = 0.0
        self._hung: Outcome | None = None
        self._disconnecting = anyio.Lock()
        self.alive = False

    async def start(self, session: str | None, up_to_entry: str | None, fresh: str | None) -> None:
        """It resumes `session`, or else begins one under the name `fresh`."""
        self.is_fresh = session is None
        try:
            options = self._client.options = self._options()
            options.resume, options.resume_session_at = session, up_to_entry
            options.session_id = fresh
            options.fork_session = session is not None and self._side
            options.stderr = self._on_stderr
            await self._client.connect()
        except anyio.get_cancelled_exc_class():
            await self.launch.close()
            raise
        except Exception as error:  # The SDK raises bare `Exception` too.
            await self.launch.close()
            problem = " ".join(self._stderr) or str(error)
            lost = "No conversation found" in f"{error} {problem}" or "No message found" in problem
            if lost and up_to_entry is None and not self._side:
                _log.warning("%s: its conversation is gone; starting anew", self._persona.name)
            raise (NoSuchHistory if lost else CannotStart)(problem) from None
        self.alive = True
        self._tasks = [asyncio.create_task(self._read()), asyncio.create_task(self._watch())]

    async def run(self, prompt: str, exchange: Exchange) -> Outcome:
        self._exchange, self._answered, self._heard_at = exchange, None, time.monotonic()
        session = self.launch.session
        session.meter = exchange.meter
        if self._spec.config.setting_sources:  # A hook may run before any tool does.
            self.launch.begin_turn()
        session.origin = exchange.turn.chain.origin if exchange.turn else session.origin
        try:
            if await self._must_halt_on_a_cloud(exchange):
                return Outcome(Ending.HALTED)
            await self._say(prompt, exchange)
            outcome = await self._listen(exchange)
            if outcome.ending is Ending.OUTAGE:  # The operator knows the endpoint, and not this.
                endpoint = session.gateway.upstream_of(ANTHROPIC).host
                outcome.text = outcome.text.replace(f"127.0.0.1:{session.port}", endpoint)
            outcome.fell_back_to = exchange.fell_back_to
            if outcome.ending is Ending.ANSWERED:
                self._answered = exchange
                while self.alive and not self._unread.empty():
                    self._between_turns(self._unread.get_nowait())
            return outcome
        finally:
            self._exchange = session.meter = None
            if not exchange.unanswered:  # Otherwise it is about to be closed.
                self.launch.end_turn()
            if self._cloud_cost:
                self._cloud_cost.settle()
            if self.alive and exchange.unanswered:  # Or it would work on, and spend, as it closes.
                await self._interrupt()

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._disconnect()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await self.launch.close()

    async def _disconnect(self) -> None:
        self.alive = False
        async with self._disconnecting:
            await self._client.disconnect()

    def _options(self) -> sdk.ClaudeAgentOptions:
        options = claude_options.options(
            self._spec, self._persona, self.setup, self.launch, side=self._side
        )
        # The SDK's types do not list this event yet. Unlike PostToolUse, it follows a denial too.
        boundary: Any = "PostToolBatch"
        options.hooks = {
            "PreToolUse": [sdk.HookMatcher(hooks=[self._before_tool])],
            boundary: [sdk.HookMatcher(hooks=[self._at_tool_boundary])],
        }
        server: Any = mcp_server(self._persona.tools, self._call_tool)
        options.mcp_servers = {
            OWN_MCP_SERVER: {"type": "sdk", "name": OWN_MCP_SERVER, "instance": server}
        }
        if self._spec.config.ask_permission and not self._side:
            options.permission_mode, options.can_use_tool = "default", self._ask_permission
        return options

    def _on_stderr(self, line: str) -> None:
        if _LOG_LINE.match(line):
            self.servers.read_log(line)
        else:
            self._stderr.append(line[:300])

    async def _read(self) -> None:
        """One reader for the life of the process, which so also notices a death between turns."""
        try:
            # The SDK's own reader drops the API's error code. It is pinned, and tests cover this.
            async for data in self._client._query.receive_messages():  # type: ignore[union-attr]
                self._heard_at, message = time.monotonic(), parse_message(data)
                if isinstance(message, sdk.ResultMessage):
                    message = with_api_error(message, data)
                if self._cloud_cost and self._exchange and isinstance(message, sdk.StreamEvent):
                    self._cloud_cost.hear(message.event, self._exchange.meter)
                # The many small pieces of a reply only show that it is alive.
                piece = isinstance(message, sdk.StreamEvent) and not _stop_reason(message)
                if not self._exchange:
                    self._between_turns(message)
                elif message and not piece:
                    await self._unread.put(message)
        except Exception as error:
            self._stderr.append(str(error)[:300])
        self.alive = False
        await self._unread.put(None)

    def _between_turns(self, message: sdk.Message | None) -> None:
        """A turn that the runtime did not start has no mail to account for it."""
        at_work = _begins_turn(message) or isinstance(
            message, sdk.AssistantMessage | sdk.StreamEvent
        )
        if not (at_work and self.alive and (last := self._answered)):
            return
        self.alive, self.ran_unasked = False, True
        text = "Claude Code began a turn that no mail had asked for, and was ended"
        _log.warning("%s: %s", self._persona.name, text)
        if last.turn:
            mend = "look for a hook or a plugin that wakes it, in what `setting_sources` loads"
            last.turn.alert(UNEXPECTED_TURN, Alert(AlertCode.UNEXPECTED_TURN, text, mend))
        self._tasks.append(asyncio.create_task(self._end_unasked_turn()))

    async def _end_unasked_turn(self) -> None:
        await self._interrupt()
        with anyio.CancelScope(shield=True):
            await self._disconnect()

    async def _interrupt(self) -> None:
        with anyio.move_on_after(2, shield=True), suppress(Exception):
            await self._client.interrupt()

    async def _watch(self) -> None:
        """Ends a process that is frozen, or that hears nothing of the model while no tool runs."""
        silence = self._spec.config.silence_seconds
        patience = min(silence, _FROZEN_SECONDS)
        while self.alive and not self._hung:
            await anyio.sleep(min(silence / 4, _PROBE_EVERY_SECONDS))
            with anyio.move_on_after(patience) as probe, suppress(Exception):
                await self._client.get_mcp_status()
            exchange, quiet = self._exchange, time.monotonic() - self._heard_at
            if probe.cancelled_caught and quiet >= patience:
                # It counts against the mail as a crash does, unless it froze before the turn.
                ending = Ending.FAILED if exchange and exchange.heard_anything else Ending.OUTAGE
                self._hung = Outcome(ending, f"Claude Code did not respond for {patience:g} s")
            elif exchange and not exchange.running_tools and quiet > silence:
                self._hung = silent_for(silence)
        if self._hung:
            _log.warning("%s: %s; ending the process", self._persona.name, self._hung.text)
            self.alive = False
            await self._unread.put(None)
            await self._disconnect()

    async def _must_halt_on_a_cloud(self, exchange: Exchange) -> bool:
        """Those calls do not pass the gateway, which draws on shared budgets for all others."""
        if not self._cloud_cost:
            return False
        await exchange.meter.draw()
        return exchange.meter.must_halt

    async def _say(self, text: str, exchange: Exchange) -> None:
        # A new uuid each time: one that it has seen before gets no result at all.
        exchange.unanswered.add(message_id := str(uuid.uuid4()))

        async def one_message() -> AsyncIterator[dict[str, Any]]:
            yield {"type": "user", "uuid": message_id, "message": {"role": "user", "content": text}}

        with suppress(sdk.ClaudeSDKError):  # It has died, which the reader reports.
            await self._client.query(one_message())

    async def _listen(self, exchange: Exchange) -> Outcome:
        meter = exchange.meter
        while message := await self._unread.get():
            if isinstance(message, sdk.StreamEvent):
                # After any other stop it calls the model again, with no boundary to halt it at.
                if meter.must_halt and _stop_reason(message) not in PLAIN_STOPS:
                    return Outcome(Ending.HALTED)
            elif isinstance(message, sdk.SystemMessage) and _begins_turn(message) and exchange.turn:
                exchange.turn.alert("tools", *self._tools.missing(message.data.get("tools", [])))
            if outcome := exchange.hear(message):
                return outcome
        died = f"Claude Code ended in mid-turn: {' '.join(self._stderr)}"
        died += f" {self.launch.explain('', self._spec.workdir)}".rstrip()
        return self._hung or Outcome(Ending.FAILED, died)

    async def _before_tool(self, call: Any, *_: object) -> sdk.HookJSONOutput:
        if self._exchange is None:
            return decision("deny", "The turn is over.")
        self.launch.begin_turn()
        return await self._tools.judge(call["tool_name"], call["tool_input"], Path(call["cwd"]))

    async def _at_tool_boundary(self, batch: Any, *_: object) -> sdk.HookJSONOutput:
        """Claude Code waits for this hook before it calls the model again."""
        calls = batch.get("tool_calls", ())
        if exchange := self._exchange:
            await exchange.at_boundary(calls[-1].get("tool_use_id") if calls else None)
            exchange.halted = await self._must_halt_on_a_cloud(exchange) or exchange.meter.must_halt
        if exchange is None or exchange is not self._exchange or exchange.halted:
            return {"continue_": False, "stopReason": "The swarm has halted this turn."}
        # What is written now joins the very next request. Mail that finds no boundary is never
        # written, and takes a turn of its own.
        if exchange.turn and (mail := exchange.turn.steer()):
            await self._say(mail, exchange)
        commands = (call for call in calls if call["tool_name"] == "Bash")
        output = "\n".join(str(call.get("tool_response", "")) for call in commands)
        if why := self.launch.explain(output, self._spec.workdir):
            context: Any = {"hookEventName": "PostToolBatch", "additionalContext": why}
            return {"hookSpecificOutput": context}
        return sdk.types.SyncHookJSONOutput()

    async def _call_tool(self, name: str, arguments: Mapping[str, Any], call_id: str) -> ToolResult:
        if turn := self._exchange and self._exchange.turn:
            return await turn.call_tool(name, arguments, call_id)
        return turn_is_over(name)

    async def _ask_permission(
        self, tool: str, arguments: dict[str, Any], context: sdk.ToolPermissionContext
    ) -> sdk.PermissionResult:
        if not (turn := self._exchange and self._exchange.turn):
            return sdk.PermissionResultDeny(message="The turn is over.")
        offers = (
            one for one in context.suggestions if (one.type, one.behavior) == ("addRules", "allow")
        )
        rules = [rule for offer in offers for rule in offer.rules or ()]
        if refusal := await turn.refuses(tool, arguments, spelt := list(map(_spelt, rules))):
            return sdk.PermissionResultDeny(message=refusal)
        if not (rules and set(spelt) <= set(turn.granted_rules)):
            return sdk.PermissionResultAllow()
        self.setup = replace(self.setup, granted_rules=(*self.setup.granted_rules, *spelt))
        update = sdk.PermissionUpdate("addRules", rules, "allow", destination="session")
        return sdk.PermissionResultAllow(updated_permissions=[update])


def _spelt(rule: sdk.types.PermissionRuleValue) -> str:
    content = re.sub(r"[()\\]", r"\\\g<0>", rule.rule_content or "")
    return f"{rule.tool_name}({content})" if content else rule.tool_name


def _begins_turn(message: sdk.Message | None) -> bool:
    return isinstance(message, sdk.SystemMessage) and message.subtype == "init"


def _stop_reason(message: sdk.StreamEvent) -> str | None:
    """Only the event that ends a model's reply has one."""
    reason: str | None = message.event.get("delta", {}).get("stop_reason")
    return reason
