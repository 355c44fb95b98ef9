"""What one Claude Code process knows of the agent's MCP servers and their tools."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import anyio
import claude_agent_sdk as sdk

_START_SECONDS = 60
"""Claude Code gives up on a server after 30 s, unless `MCP_TIMEOUT` says otherwise."""
_CONNECT_SECONDS = 3
_POLL_SECONDS = 0.05
_MAX_LEFT_OUT = 16
_ABOUT_A_SERVER = re.compile(r'\] "?MCP server \\?"(.+?)\\?":? (.*)')
_LEFT_OUT = re.compile(r'Skipping tool "(.+?)": (.*?)(\. Other tools.*)?')


class Servers:
    def __init__(self, client: sdk.ClaudeSDKClient, names: Collection[str]) -> None:
        self._client = client
        self._names = list(names)
        self._ended: set[str] = set()
        self._last_words: dict[str, str] = {}
        self.left_out: dict[str, str] = {}
        """Why it does not offer a tool that a server has."""

    def read_log(self, line: str) -> None:
        found = _ABOUT_A_SERVER.search(line)
        if not found or found[1] not in self._names:
            return
        server, news = found.groups()
        if news.startswith("Server stderr: "):
            said = news.removeprefix("Server stderr: ").removesuffix('"').split("\\n")
            self._last_words[server] = next(filter(None, reversed(said)), "")[:200]
        elif news.startswith("Successfully connected"):
            self._ended.discard(server)
        elif re.match(r"\w+ connection closed", news):
            self._ended.add(server)
        elif (skipped := _LEFT_OUT.fullmatch(news)) and len(self.left_out) < _MAX_LEFT_OUT:
            self.left_out[_tool_name(server, skipped[1])] = skipped[2]

    async def down(self) -> dict[str, str]:
        """Why each cannot be used. It waits for those that are still starting."""
        if not self._names:
            return {}
        known: dict[str, Any] = {}
        with anyio.move_on_after(_START_SECONDS), suppress(Exception):
            known = await self._status()
            while any(one["status"] == "pending" for one in known.values()):
                await anyio.sleep(_POLL_SECONDS)
                known = await self._status()
        problems = {name: await self._problem(name, known.get(name)) for name in self._names}
        return {name: problem for name, problem in problems.items() if problem}

    async def is_harmless(self, tool: str) -> bool:
        """Whether a server has that tool, and does not mark it destructive."""
        marks = [
            one.get("annotations", {}).get("destructive")
            for server, status in (await self._status()).items()
            for one in status.get("tools", [])
            if server in self._names and _tool_name(server, one["name"]) == tool
        ]
        return bool(marks) and not any(marks)

    async def _status(self) -> dict[str, Any]:
        return {one["name"]: one for one in (await self._client.get_mcp_status())["mcpServers"]}

    async def _problem(self, name: str, status: Mapping[str, Any] | None) -> str | None:
        if status is None:
            return "Claude Code did not load it"
        if status["status"] != "connected":
            why = str(status.get("error") or status["status"])
            return "; ".join(filter(None, (why, self._last_words.get(name))))
        # Claude Code calls a server connected until it next tries one of its tools.
        if name in self._ended:
            return "it has ended"
        if (url := status.get("config", {}).get("url")) and not await _listens(url):
            try:  # It may be behind a proxy.
                with anyio.fail_after(_START_SECONDS):
                    await self._client.reconnect_mcp_server(name)
            except Exception as error:  # The SDK raises bare `Exception`.
                return str(error) or "it does not answer"
        return None


async def _listens(url: str) -> bool:
    with suppress(OSError, ValueError), anyio.move_on_after(_CONNECT_SECONDS):
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme in ("https", "wss") else 80)
        async with await anyio.connect_tcp(parts.hostname or "", port):
            return True
    return False


def _tool_name(server: str, tool: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{tool}")
