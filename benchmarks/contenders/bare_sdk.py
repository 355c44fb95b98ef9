"""claude-agent-sdk on its bundled Claude Code, with the same preset and built-in tools."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import claude_agent_sdk
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, ResultMessage

from benchmarks.contenders.timing import Timing


@asynccontextmanager
async def asker(workdir: str, tools: list[str]) -> AsyncIterator[Timing]:
    options = ClaudeAgentOptions(
        cli_path=Path(claude_agent_sdk.__file__).with_name("_bundled") / "claude",
        cwd=workdir,
        model="sonnet",
        effort="medium",
        tools=tools,
        system_prompt={"type": "preset", "preset": "claude_code"},
        setting_sources=[],
    )
    async with ClaudeSDKClient(options) as client:

        async def ask(number: int) -> None:
            await client.query(f"question {number}")
            *_, result = [message async for message in client.receive_response()]
            assert isinstance(result, ResultMessage)
            assert f"question {number}" in (result.result or ""), result

        yield Timing(ask)
