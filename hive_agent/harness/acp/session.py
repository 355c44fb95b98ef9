"""One session of an ACP agent: opens it, chooses its model, and runs its turns."""

import asyncio
from contextlib import suppress
from typing import Any

import anyio
from acp import PROTOCOL_VERSION

from hive_agent.core import prompts
from hive_agent.harness.acp.client import Client
from hive_agent.harness.acp.declaration import ITS_OWN_DEFAULT
from hive_agent.harness.acp.exchange import Exchange
from hive_agent.harness.acp.messages import Initialized, Opened, Option, Prompted
from hive_agent.harness.acp.preset import Configured, Preset, Start, as_acp
from hive_agent.harness.acp.process import AcpProcess, Broken, Refused
from hive_agent.harness.failures import failure
from hive_agent.harness.protocol import Ending, Outcome, Persona
from swarm_wire import __version__, envelope
from swarm_wire.agent_inference import Effort
from swarm_wire.agent_state import Confinement
from swarm_wire.alerts import Alert, AlertCode

_LOOK_SECONDS = 0.1
_STEERING_SECONDS = 10
_NEEDS_A_LOGIN = -32000
_NO_EFFORT = "none"


class NoSuchModel(Exception):
    pass


class Session:
    def __init__(
        self, start: Start, configured: Configured, preset: Preset, sandbox: Confinement
    ) -> None:
        self.start = start
        self.configured = configured
        self._preset = preset
        self._client = Client(start.spec, preset, sandbox, self._at_a_boundary)
        self.process = AcpProcess(start, self._client)
        self._prompts: set[asyncio.Task[Prompted]] = set()
        self._left_over: list[str] = []
        """Steering that has missed its turn, and so gets a prompt of its own."""
        self._steering = anyio.Lock(fast_acquire=True)
        self.id = ""
        self.is_resumed = False

    @property
    def server_down(self) -> Outcome | None:
        return self._client.server_down

    async def connect(self, persona: Persona) -> None:
        """This and the next two raise `Refused` or `Broken`."""
        await self.process.spawn(self.configured, persona)
        self._it = await self.process.request(
            "initialize",
            Initialized,
            protocolVersion=PROTOCOL_VERSION,
            clientCapabilities={},  # Its own tools run in the sandbox, where ours would not.
            clientInfo={"name": "hive-swarm", "version": __version__},
        )
        if self._it.protocol_version != PROTOCOL_VERSION:
            raise Broken(f"speaks ACP {self._it.protocol_version}, and not {PROTOCOL_VERSION}")

    async def open(self, session: str | None) -> None:
        """With None, a new one."""
        spec, offers = self.start.spec, self._it.agent_capabilities.session_capabilities
        servers = {} if self.configured.has_the_servers else self.start.mcp_servers
        params: dict[str, Any] = {
            "cwd": self.configured.cwd or str(spec.workdir),
            "mcpServers": [as_acp(name, server) for name, server in servers.items()],
        }
        if session:
            method = "session/resume" if "resume" in offers else "session/load"
            self._opened = await self.process.request(method, Opened, sessionId=session, **params)
        else:
            self._opened = await self.process.request("session/new", Opened, **params)
        if not (opened := session or self._opened.session_id):
            raise Broken("gave its session no id")
        self.id = self._client.session = opened
        if "title" in offers:  # Or it would have a model write one.
            with suppress(Refused):
                await self._request("session/set_title", title=spec.name)

    async def choose(self) -> None:
        """Sets `model` and `effort` to what is in effect. Raises `NoSuchModel` too."""
        opened, names = self._opened, self.configured.models
        option = opened.option("model")
        offered = (one for one in names if option and one in option.values)
        wanted = next(offered, names[0] if names else None)
        current = (
            option.current_value if option else opened.models and opened.models.current_model_id
        )
        try:
            if wanted and wanted != current and option:
                opened = await self._set(option, wanted)
            elif wanted and wanted != current:
                await self._request("session/set_model", modelId=wanted)
        except Refused as error:
            raise NoSuchModel(f"cannot run on {wanted}: {error}") from None
        self.model = self.start.model or str(wanted or current or ITS_OWN_DEFAULT)[:256]
        self.effort = self.configured.effort or _NO_EFFORT
        option = opened.option("thought_level")
        if option and (effort := nearest_effort(self.start.on.effort, option.values)):
            if effort != option.current_value:
                await self._set(option, effort)
            self.effort = effort

    async def run(self, prompt: str, exchange: Exchange) -> Outcome:
        launch = self.start.launch
        self._client.exchange, gateway = exchange, launch.session
        gateway.meter, gateway.on_call = exchange.meter, exchange.on_model_call
        gateway.own_header = self._preset.own_header
        gateway.origin = exchange.turn.chain.origin if exchange.turn else gateway.origin
        if not self._preset.asks_first:
            launch.begin_turn()
        try:
            self._prompt(prompt)
            outcome = await self._follow(exchange)
        except Refused as error:
            status = error.code if 400 <= error.code < 600 else 0
            own = failure(str(error), status, outage=error.code == _NEEDS_A_LOGIN)
            outcome = exchange.known_cause() or own
        except Broken as error:
            died = Outcome(Ending.FAILED, f"{self.start.spec.kind.title} {error}")
            outcome = exchange.known_cause() or died
        finally:
            self._client.exchange = gateway.meter = None
            for task in self._prompts:
                task.cancel()
                task.add_done_callback(lambda one: one.cancelled() or one.exception())
            self._prompts, self._left_over = set(), []
            exchange.log_last_words()
        if outcome.ending is Ending.ANSWERED:  # Otherwise it is about to be closed.
            launch.end_turn()
            if exchange.turn:
                exchange.turn.alert("tools", self._lacks_the_tools())
        return outcome

    async def _follow(self, exchange: Exchange) -> Outcome:
        reason = ""
        while self._prompts:
            done, _ = await asyncio.wait(self._prompts, timeout=_LOOK_SECONDS)
            for task in done:
                reason = task.result().stop_reason
                self._prompts.remove(task)
            if not self._prompts:
                async with self._steering:  # It may still be on its way.
                    if self._left_over and not exchange.known_cause():
                        self._prompt("\n\n".join(self._left_over))
                        self._left_over = []
            elif outcome := exchange.cut_short():
                return outcome
            elif exchange.runs_a_tool:
                await self._steer()
        return exchange.stopped(reason)

    def _lacks_the_tools(self) -> Alert | None:
        text = f"{self.start.spec.kind.title} has not started the MCP server with the swarm's tools"
        mend = "restart the agent; if that lasts, its program does not take MCP servers"
        return None if self.process.has_the_tools else Alert(AlertCode.TOOL_MISSING, text, mend)

    async def _at_a_boundary(self) -> None:
        if turn := self._client.exchange and self._client.exchange.turn:
            await turn.remember()
            await self._steer()

    async def _steer(self) -> None:
        if not (self._preset.steers_by_prompt or self._it.takes_steering):
            return None
        async with self._steering:
            turn = self._client.exchange and self._client.exchange.turn
            if not (turn and self._prompts and (mail := turn.steer())):
                return None
            if self._preset.steers_by_prompt:
                return self._prompt(mail)
            answer: dict[str, Any] = {}
            with anyio.move_on_after(_STEERING_SECONDS), suppress(Refused, Broken):
                # Or it would start a turn that the runtime knows nothing of.
                only_joins = {"steering": {"idleBehavior": "promptRequired"}}
                answer = await self._request(
                    "_session/steering", prompt=_blocks(mail), _meta=only_joins
                )
            if answer.get("outcome") != "injected":
                self._left_over.append(mail)
        return None

    def _prompt(self, text: str) -> None:
        assert self._client.exchange
        self._client.exchange.prompts += 1
        prompted = self.process.request(
            "session/prompt", Prompted, sessionId=self.id, prompt=_blocks(text)
        )
        self._prompts = self._prompts | {asyncio.create_task(prompted)}

    async def _set(self, option: Option, value: str) -> Opened:
        return await self.process.request(
            "session/set_config_option", Opened, sessionId=self.id, configId=option.id, value=value
        )

    async def _request(self, method: str, **params: Any) -> dict[str, Any]:
        return await self.process.request(method, dict, sessionId=self.id, **params)


def nearest_effort(wanted: str, offered: list[str]) -> str | None:
    """The highest that is not above it, or else the lowest."""
    known = [str(one) for one in Effort if one in offered]
    not_above = list(Effort)[: list(Effort).index(Effort(wanted)) + 1]
    return next((one for one in reversed(known) if one in not_above), known[0] if known else None)


def _blocks(text: str) -> list[dict[str, str]]:
    if text.lstrip().startswith(("/", "$", "!")):  # The agent would carry out `/logout`.
        text = f"{envelope.swarm_notice(prompts.NOT_A_COMMAND)}\n{text}"
    return [{"type": "text", "text": text}]
