"""What the runtime decides of Claude Code's tools, where a permission rule cannot."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import claude_agent_sdk as sdk

from hive_agent.core import prompts
from hive_agent.core.spec import Spec
from hive_agent.harness.claude.options import Setup
from hive_agent.harness.claude.rules import stray_instructions
from hive_agent.harness.claude.servers import Servers
from hive_agent.harness.rules import EDIT_TOOLS, READ_TOOLS, tools
from hive_agent.sandbox.launch import Launch
from swarm_host.config.run_keys import OWN_MCP_SERVER
from swarm_wire.alerts import Alert, AlertCode

_NAME_A_PATH = ("file_path", "notebook_path", "path")


class Tools:
    def __init__(
        self, spec: Spec, setup: Setup, launch: Launch, servers: Servers, *, only_reads: bool
    ) -> None:
        self._spec = spec
        self._setup = setup
        self._launch = launch
        self._servers = servers
        self._only_reads = only_reads

    async def judge(self, tool: str, arguments: Mapping[str, Any], cwd: Path) -> sdk.HookJSONOutput:
        """Deny rules and ask rules still bind a call that this allows."""
        if self._only_reads and tool not in READ_TOOLS:
            return decision("deny", prompts.ONLY_READING)
        if tool in (*READ_TOOLS, *EDIT_TOOLS) and (why := self._outside(tool, arguments, cwd)):
            self._launch.log(why)
            return decision("deny", why)
        if not tool.startswith("mcp__") and (path := arguments.get("file_path")):
            # The workdir's own are kept out by a setting.
            links = set(stray_instructions(self._spec, cwd / str(path)))
            if links := links.difference(stray_instructions(self._spec, self._spec.workdir)):
                return decision("deny", prompts.stray_link(str(min(links))))
        from_a_server = tool.startswith("mcp__") and not tool.startswith(f"mcp__{OWN_MCP_SERVER}__")
        if from_a_server and await self._servers.is_harmless(tool):
            return decision("allow", "Its server does not mark it destructive.")
        return sdk.types.SyncHookJSONOutput()

    def _outside(self, tool: str, arguments: Mapping[str, Any], cwd: Path) -> str | None:
        """It would fail anyway, and the model would not know why."""
        path = str(next(filter(None, map(arguments.get, _NAME_A_PATH)), ""))
        if not path or path.startswith("~") or "\0" in path:
            return None
        return self._launch.view.why_not(cwd / path, to_write=tool in EDIT_TOOLS)

    def missing(self, offered: list[str]) -> list[Alert]:
        left_out = self._servers.left_out
        named = dict.fromkeys(
            entry.partition("(")[0] for entry in tools(self._spec, self._setup.sandbox)
        )
        denied = [rule.strip().removesuffix("(*)") for rule in self._setup.project.deny]
        unknown = [
            name
            for name in named
            if name not in (*offered, *left_out, *denied)
            and not any(tool.startswith(f"{name}__") for tool in offered)  # A whole server.
        ]
        in_config = "mend that entry of `tools` in swarm.toml"
        in_server = "mend that tool in its MCP server, and restart the agent"
        problems = [(f"Claude Code has no tool named {name}", in_config) for name in unknown]
        problems += [(f"Claude Code left out {n}: {why}", in_server) for n, why in left_out.items()]
        return [Alert(AlertCode.TOOL_MISSING, text, mend) for text, mend in problems]


def decision(verdict: Literal["allow", "deny"], reason: str) -> sdk.HookJSONOutput:
    return {
        "hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": verdict,
            "permissionDecisionReason": reason,
        }
    }
