"""Answers whatever an ACP agent asks of the runtime: by the protocol, a hook, or a tool."""

import secrets
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from acp import RequestError

from hive_agent.core import prompts
from hive_agent.core.spec import Spec
from hive_agent.core.toolbox import ToolResult, turn_is_over
from hive_agent.harness.acp.exchange import Exchange
from hive_agent.harness.acp.messages import Notification, PermissionRequest, Update
from hive_agent.harness.acp.permits import SWARMS_OWN, Permits, Use, Verdict
from hive_agent.harness.acp.preset import Preset
from hive_agent.harness.failures import harness_failing
from hive_agent.harness.protocol import Ending, Outcome
from hive_agent.harness.rules import tools
from hive_agent.sandbox.links import follow, within
from hive_agent.sandbox.policy import user_home
from swarm_wire.agent_state import Confinement
from swarm_wire.alerts import AlertCode

_MAX_METHODS_LOGGED = 16
_MAX_ALLOWED_AHEAD = 64
_OVER = "The turn is over."


@dataclass
class Client:
    spec: Spec
    preset: Preset
    sandbox: Confinement
    at_a_boundary: Callable[[], Awaitable[None]]
    session: str | None = None
    exchange: Exchange | None = None
    """None between turns."""

    def __post_init__(self) -> None:
        self._refused_methods = set(self.preset.tries_anyway)
        self._awaits_its_hook = self.preset.asks_only_by_hook
        self._allowed_commands: deque[str] = deque(maxlen=_MAX_ALLOWED_AHEAD)
        """Those that a shell of ours has yet to ask about."""
        self.server_down: Outcome | None = None

    async def handle(self, method: str, params: Any, is_notification: bool) -> object:
        if is_notification:
            if method == "session/update" and self.exchange:
                with suppress(msgspec.ValidationError):  # A later version has more kinds.
                    heard = msgspec.convert(params, Notification)
                    if heard.session_id == self.session:
                        self._hear(self.exchange, heard.update)
            return None
        if method != "session/request_permission":
            self._log_refused(method)
            raise RequestError.method_not_found(method)
        try:
            return await self._answer(msgspec.convert(params, PermissionRequest))
        except msgspec.ValidationError as error:
            raise RequestError.invalid_params({"details": str(error)}) from None

    async def answer_hook(self, question: Any) -> object:
        call_id, use = self.preset.use_in_hook(question, self.spec)
        self._awaits_its_hook = False
        if call_id is None and use.command in self._allowed_commands:
            self._allowed_commands.remove(use.command)
            return self.preset.answer_to_hook(None)
        if call_id is None and self.exchange:
            call_id = await self.exchange.call_that_runs(use.command)
        call = Update(tool_call_id=call_id or secrets.token_hex(8))
        return self.preset.answer_to_hook(await self._refuses(call, use))

    async def on_server_ended(self, news: Any) -> None:
        """In mid-turn the model sees its calls fail, and the next turn starts the server again."""
        name, code = msgspec.convert(news, tuple[str, int])
        if name in self.spec.config.mcp_servers:
            text = f"the MCP server {name} is down: it exited with {code}"
            mend = "mend that server, or take it out of `mcp_servers`"
            self.server_down = Outcome(
                Ending.OUTAGE, text, alert_code=AlertCode.MCP_SERVER_DOWN, mend=mend
            )
            if self.exchange and not self.exchange.has_begun:
                self.exchange.end(self.server_down)

    async def call_tool(self, name: str, arguments: Mapping[str, Any], call_id: str) -> ToolResult:
        if (exchange := self.exchange) is None:
            return turn_is_over(name)
        if (turn := exchange.turn) is None:
            return ToolResult(prompts.ONLY_READING, is_error=True)
        exchange.saw_call(call_id, use := Use(f"{SWARMS_OWN}{name}", arguments))
        # Here too, since a command can reach the socket, and some agents do not ask.
        if self._permits(exchange).verdict(use) is Verdict.DENY:
            result = ToolResult(prompts.DENIED, is_error=True)
        else:
            with exchange.waiting():
                result = await turn.call_tool(name, arguments, call_id)
        turn.saw_tool_result(call_id, result)
        if exchange is self.exchange:
            await self.at_a_boundary()
        return result

    def _hear(self, exchange: Exchange, update: Update) -> None:
        exchange.hear(update)
        if self._awaits_its_hook and update.kind in ("execute", "edit", "read"):
            text = f"{self.spec.kind.title} ran a tool without asking, and was ended"
            install = " ".join(self.spec.kind.installs.values())
            exchange.end(harness_failing(text, f"this version is known to ask: `{install}`"))

    async def _answer(self, request: PermissionRequest) -> object:
        if self.exchange and self.preset.has_late_arguments and not request.tool_call.raw_input:
            await self.exchange.until_it_runs(request.tool_call.tool_call_id)
        refusal = await self._refuses(request.tool_call)
        # Never `allow_always`: the agent would keep that after the operator has revoked it.
        kinds = ("reject_once", "reject_always") if refusal else ("allow_once",)
        for option in (one for kind in kinds for one in request.options if one.kind == kind):
            return {"outcome": {"outcome": "selected", "optionId": option.option_id}}
        return {"outcome": {"outcome": "cancelled"}}

    async def _refuses(self, call: Update, use: Use | None = None) -> str | None:
        if (exchange := self.exchange) is None:
            return _OVER
        is_from_a_hook, use = use is not None, exchange.asked_about(call, use)
        refusal = await self._judge(exchange, use)
        if exchange is not self.exchange:
            return _OVER
        if refusal:
            exchange.refused(call.tool_call_id, refusal)
        else:
            exchange.launch.begin_turn()
            if use.command and not is_from_a_hook:
                self._allowed_commands.append(use.command)
        await self.at_a_boundary()
        return refusal

    async def _judge(self, exchange: Exchange, use: Use) -> str | None:
        if use.is_harmless or use.instead:
            return use.instead
        permits, turn = self._permits(exchange), exchange.turn
        real = [follow(path).real for path in use.paths if "\0" not in str(path)]
        verdicts = {permits.verdict(use), permits.verdict(replace(use, paths=real))}
        if Verdict.DENY in verdicts or any(map(self._is_private, real)):
            return prompts.DENIED
        is_allowed = verdicts == {Verdict.ALLOW}
        if turn is None:
            return None if is_allowed and permits.only_reads(use) else prompts.ONLY_READING
        if is_allowed:
            return None
        if not self.spec.config.ask_permission:
            return prompts.NOT_APPROVED
        with exchange.waiting():
            return await turn.refuses(use.tool, use.arguments, use.grants)

    def _permits(self, exchange: Exchange) -> Permits:
        spec, granted = self.spec, exchange.turn.granted_rules if exchange.turn else ()
        allow, isolated = [*tools(spec, self.sandbox), *granted], self.sandbox.isolates
        folders = [spec.workdir, *spec.add_dirs]
        if isolated:
            folders.append(Path(exchange.launch.environment["TMPDIR"]))

        def is_its_own(path: Path) -> bool:
            is_code = not isolated and any(within(path, one) for one in spec.read_only)
            return not is_code and any(within(path, one) for one in folders)

        return Permits(allow, spec.config.deny, spec.workdir, user_home(), isolated, is_its_own)

    def _is_private(self, real: Path) -> bool:
        """A sandbox hides these anyway."""
        return not self.sandbox.isolates and any(within(real, one) for one in self.spec.private)

    def _log_refused(self, method: str) -> None:
        turn, known = self.exchange and self.exchange.turn, self._refused_methods
        if turn and method not in known and len(known) < _MAX_METHODS_LOGGED:
            known.add(method)
            text = f"{self.spec.kind.title} called {method[:100]}, which it was not offered"
            turn.warn("method_refused", text)
