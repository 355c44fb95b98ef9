"""The swarm's tools as an MCP server."""

import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from mcp import types
from mcp.server import Server

from hive_agent.core.toolbox import Definition, ToolResult
from swarm_host.config.run_keys import OWN_MCP_SERVER

# Or a tool hides behind a search, and a peer's long answer is put in a file out of reach.
_TOOL_META = {"anthropic/alwaysLoad": True, "anthropic/maxResultSizeChars": 500_000}


def mcp_server(
    tools: Sequence[Definition],
    call: Callable[[str, Mapping[str, Any], str], Awaitable[ToolResult]],
    instructions: str | None = None,
) -> Server[Any]:
    """`call` gets a tool's name, its arguments and the id of the call."""
    listed = [
        types.Tool(
            name=tool.name, description=tool.description, input_schema=tool.schema, _meta=_TOOL_META
        )
        for tool in tools
    ]

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listed)

    async def call_tool(_: object, request: types.CallToolRequestParams) -> types.CallToolResult:
        call_id = str((request.meta or {}).get("claudecode/toolUseId") or uuid.uuid4())
        result = await call(request.name, request.arguments or {}, call_id)
        content = types.TextContent(type="text", text=result.text)
        return types.CallToolResult(content=[content], is_error=result.is_error)

    return Server(
        OWN_MCP_SERVER, instructions=instructions, on_list_tools=list_tools, on_call_tool=call_tool
    )
