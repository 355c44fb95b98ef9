"""One Claude Code process, driven through claude-agent-sdk."""

import asyncio
import logging
import re
import uuid
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

import anyio
import claude_agent_sdk as sdk
from mcp import types as mcp_types
from mcp.server import Server

from hive_agent.harness import Ending, Outcome, Turn, claude_options
from hive_agent.spec import Spec
from hive_agent.tools import Definition, ToolResult
from swarm_host.config_schema import OWN_MCP_SERVER
from swarm_wire.agent_inference import Effective
from swarm_wire.errors import MailCode

_log = logging.getLogger(__name__)
# The SDK logs each failure that it also raises.
logging.getLogger("claude_agent_sdk").setLevel(logging.CRITICAL)

_MAX_UNREAD = 256
_MAX_UUIDS_LISTED = 64
# Or a tool hides behind a search, and a peer's long answer is put in a file out of reach.
_TOOL_META = {"anthropic/alwaysLoad": True, "anthropic/maxResultSizeChars": 500_000}
# With any other error the request itself was sound.
_MAIL_MAY_BE_TO_BLAME = (None, "unknown", "invalid_request", "max_output_tokens")
# The API calls an account's spending limit a bad request.
_OUT_OF_MONEY = re.compile("usage limit|spend(ing)? limit|credit balance|quota", re.IGNORECASE)


class CannotStart(Exception):
    pass


class NoSuchHistory(CannotStart):
    pass


class ClaudeProcess:
    def __init__(self, spec: Spec, tools: list[Definition] | None) -> None:
        """With no `tools` it is a side conversation."""
        self._spec = spec
        self._tools = tools
        self._client = sdk.ClaudeSDKClient()
        self._reader: asyncio.Task[None] | None = None
        self._unread: asyncio.Queue[sdk.Message | None] = asyncio.Queue(_MAX_UNREAD)
        self._stderr: deque[str] = deque(maxlen=3)
        self._turn: Turn | None = None
        self._unanswered: set[str] = set()
        self._tools_checked = tools is None
        self.alive = False
        self._fell_back_to: str | None = None

    async def start(self, on: Effective, session: str | None, up_to_entry: str | None) -> None:
        try:
            self._spec.make_workdir()
            options = self._client.options = self._options()
            options.model, options.effort = on.model, on.effort  # type: ignore[assignment]
            options.env["CLAUDE_CODE_EFFORT_LEVEL"] = on.effort  # It would beat the flag.
            options.resume, options.resume_session_at = session, up_to_entry
            options.fork_session = session is not None and self._tools is None
            options.stderr = lambda line: self._stderr.append(line[:300])
            await self._client.connect()
        except Exception as error:  # The SDK raises bare `Exception` too.
            problem = " ".join(self._stderr) or str(error)
            lost = "No conversation found" in f"{error} {problem}" or "No message found" in problem
            if lost and up_to_entry is None and self._tools is not None:
                _log.warning("%s: its conversation is gone; starting anew", self._spec.name)
            raise (NoSuchHistory if lost else CannotStart)(problem) from None
        self.alive = True
        self._reader = asyncio.create_task(self._read())

    async def run(
        self,
        prompt: str,
        turn: Turn | None = None,
        on_progress: Callable[[str, str], None] | None = None,
    ) -> Outcome:
        self._turn, self._fell_back_to = turn, None
        try:
            await self._say(prompt)
            outcome = await self._listen(on_progress)
            outcome.fell_back_to = self._fell_back_to
            return outcome
        finally:
            self._turn = None

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            if self.alive and self._unanswered:  # Or it would work on, and spend, as it closes.
                with anyio.move_on_after(1), suppress(Exception):
                    await self._client.interrupt()
            if self._reader:
                self._reader.cancel()
                await asyncio.wait([self._reader])
            await self._client.disconnect()

    def _options(self) -> sdk.ClaudeAgentOptions:
        if self._tools is None:
            return claude_options.side_options(self._spec)
        options = claude_options.main_options(self._spec)
        server: Any = Server(
            OWN_MCP_SERVER, on_list_tools=self._list_tools, on_call_tool=self._call_tool
        )
        options.mcp_servers = {
            OWN_MCP_SERVER: {"type": "sdk", "name": OWN_MCP_SERVER, "instance": server}
        }
        # The SDK's types do not list this event yet. Unlike PostToolUse, it follows a denial too.
        boundary: Any = "PostToolBatch"
        options.hooks = {boundary: [sdk.HookMatcher(hooks=[self._at_tool_boundary])]}
        return options

    async def _read(self) -> None:
        """One reader for the life of the process, which so also notices a death between turns."""
        try:
            async for message in self._client.receive_messages():
                if self._unanswered:
                    await self._unread.put(message)
        except Exception as error:
            self._stderr.append(str(error)[:300])
        self.alive = False
        await self._unread.put(None)

    async def _say(self, text: str) -> None:
        # A new uuid each time: one that it has seen before gets no result at all.
        self._unanswered.add(message_id := str(uuid.uuid4()))

        async def one_message() -> AsyncIterator[dict[str, Any]]:
            yield {"type": "user", "uuid": message_id, "message": {"role": "user", "content": text}}

        with suppress(sdk.ClaudeSDKError):  # It has died, which the reader reports.
            await self._client.query(one_message())

    async def _listen(self, on_progress: Callable[[str, str], None] | None) -> Outcome:
        answers: list[str] = []
        said, api_error, session = "", None, None
        while message := await self._unread.get():
            if isinstance(message, sdk.SystemMessage):
                await self._on_system(message)
            elif isinstance(message, sdk.AssistantMessage) and message.error:
                api_error = message.error
            elif isinstance(message, sdk.AssistantMessage | sdk.UserMessage):
                if isinstance(message, sdk.AssistantMessage):
                    api_error, session = None, message.session_id
                    said = self._on_assistant(message) or said
                if on_progress and session and message.uuid:
                    on_progress(session, message.uuid)
            elif isinstance(message, sdk.ResultMessage):
                taken = message.user_message_uuids or ()
                self._unanswered.difference_update(taken)
                if not taken or len(taken) >= _MAX_UUIDS_LISTED:
                    self._unanswered.clear()
                if message.is_error:
                    return _failure(message, api_error, said)
                answers.append(message.result or "")
                # Steering that just missed its boundary gets a result of its own.
                if not self._unanswered:
                    return Outcome(Ending.ANSWERED, "\n\n".join(answers))
        return Outcome(Ending.FAILED, f"Claude Code ended in mid-turn: {' '.join(self._stderr)}")

    def _on_assistant(self, message: sdk.AssistantMessage) -> str:
        for block in message.content:
            if isinstance(block, sdk.ToolUseBlock) and self._turn:
                self._turn.saw_tool_call(block.name, block.input)
        return "".join(block.text for block in message.content if isinstance(block, sdk.TextBlock))

    async def _on_system(self, message: sdk.SystemMessage) -> None:
        if message.subtype == "status" and self._turn:
            await self._turn.set_compacting(message.data.get("status") == "compacting")
        elif message.subtype == "model_fallback" and self._turn:
            self._fell_back_to = str(message.data.get("fallback_model", "another model"))
        elif message.subtype == "init" and not self._tools_checked:
            self._tools_checked = True
            name, offered = self._spec.name, message.data.get("tools", [])
            for tool in set(claude_options.built_in_tools(self._spec)).difference(offered):
                _log.warning("%s: Claude Code has no tool named %s; see `tools`", name, tool)
            for server in message.data.get("mcp_servers", []):
                if server.get("status") == "failed":
                    _log.warning("%s: the MCP server %s did not start", name, server.get("name"))

    async def _at_tool_boundary(self, *_: object) -> sdk.HookJSONOutput:
        # Claude Code waits for this hook, so what is written now joins the very next request.
        # Mail that finds no boundary is never written, and takes a turn of its own.
        if self._turn and (mail := self._turn.steer()):
            await self._say(mail)
        return sdk.types.SyncHookJSONOutput()

    async def _list_tools(self, *_: object) -> mcp_types.ListToolsResult:
        return mcp_types.ListToolsResult(
            tools=[
                mcp_types.Tool(
                    name=tool.name,
                    description=tool.description,
                    input_schema=tool.schema,
                    _meta=_TOOL_META,
                )
                for tool in self._tools or ()
            ]
        )

    async def _call_tool(
        self, _: object, call: mcp_types.CallToolRequestParams
    ) -> mcp_types.CallToolResult:
        if self._turn is None:
            result = ToolResult(f"{call.name}:{MailCode.ENGINE_SHUTDOWN}: The turn is over.", True)
        else:
            call_id = str((call.meta or {}).get("claudecode/toolUseId") or uuid.uuid4())
            result = await self._turn.call_tool(call.name, call.arguments or {}, call_id)
        content = mcp_types.TextContent(type="text", text=result.text)
        return mcp_types.CallToolResult(content=[content], is_error=result.is_error)


def _failure(result: sdk.ResultMessage, api_error: str | None, said: str) -> Outcome:
    if result.subtype == "error_max_turns":
        return Outcome(Ending.TURN_LIMIT, said)
    text = result.result or "; ".join(result.errors or ()) or result.subtype
    status = result.api_error_status or 0
    outage = (
        api_error not in _MAIL_MAY_BE_TO_BLAME
        or status in (401, 402, 403, 404, 408, 429)
        or status >= 500
        or _OUT_OF_MONEY.search(text)
    )
    return Outcome(Ending.OUTAGE if outage else Ending.FAILED, text[:2000])
