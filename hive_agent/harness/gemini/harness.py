"""How Gemini CLI is configured, and what its calls mean.

It starts MCP servers only in a folder that it trusts, whose `.gemini/settings.json` could then
allow anything. But a session that it loads has the settings of the folder that the process began
in. So it begins elsewhere, and every session is loaded, even a new one.
"""

import json
import re
import uuid
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from hive_agent.core.spec import Spec
from hive_agent.harness.acp.harness import AcpHarness
from hive_agent.harness.acp.messages import Update
from hive_agent.harness.acp.permits import Use
from hive_agent.harness.acp.preset import PATIENCE_SECONDS, Configured, Preset, Start
from hive_agent.harness.gemini.declaration import KIND
from swarm_host.config.providers import GOOGLE
from swarm_host.config.run_keys import McpServer

_PROJECT = "work"
_CHATS = f".gemini/tmp/{_PROJECT}/chats"
_THINKING_TOKENS = {"low": 1024, "medium": 8192, "high": 24576}
_THINKS = re.compile(r"auto|pro$|flash(-lite)?$|gemini-(2\.5|3)")
_LEFT_OUT = ("invoke_agent", "google_web_search", "web_fetch", "enter_plan_mode", "ask_user")
_HARMLESS = (
    *("update_topic", "write_todos", "activate_skill"),
    *("list_background_processes", "read_background_output"),
)
_ASK_FIRST = f"""\
[[rule]]
toolName = "*"
decision = "ask_user"
priority = 900

[[rule]]
toolName = {json.dumps(_HARMLESS)}
decision = "allow"
priority = 901
"""
_FIXED = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 3},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "advanced": {"ignoreLocalEnv": True},
    "hooksConfig": {"enabled": False},
    "experimental": {"enableAgents": False},
    # A terminal would pad and wrap what a command writes.
    "tools": {"exclude": _LEFT_OUT, "shell": {"enableInteractiveShell": False}},
}


class Gemini(Preset):
    conversation = (f"{_CHATS}/session-{{session}}-*.jsonl",)
    only_appends = True
    asks_first = True
    starts_elsewhere = True

    def configure(self, start: Start) -> Configured:
        spec = start.spec
        effort = start.on.effort if start.on.effort in _THINKING_TOKENS else "high"
        thinking = {
            "chat-base-3": {"thinkingLevel": effort.upper()},
            "chat-base-2.5": {"thinkingBudget": _THINKING_TOKENS[effort]},
        }
        if start.model and not _THINKS.match(start.model):
            effort = "none"
        overrides = [
            {
                "match": {"model": family},
                "modelConfig": {"generateContentConfig": {"thinkingConfig": config}},
            }
            for family, config in thinking.items()
        ]
        readable = [*spec.add_dirs, *(spec.swarm.resolve(one) for one in spec.config.read_dirs)]
        settings = {
            **_FIXED,
            "modelConfigs": {"customOverrides": overrides},
            "mcpServers": {name: _server(one) for name, one in start.mcp_servers.items()},
            "context": {"includeDirectories": [str(one) for one in readable if one.is_dir()]},
        }
        # Outside a fence, it would take `@name` for a file to put in that place.
        fence = "```" + max(re.findall("`+", start.role), key=len, default="")
        return Configured(
            files={
                ".gemini/settings.json": json.dumps(settings),
                ".gemini/policies/swarm.toml": _ASK_FIRST,
                ".gemini/projects.json": json.dumps({"projects": {str(spec.workdir): _PROJECT}}),
                ".gemini/GEMINI.md": f"{fence}\n{start.role}\n{fence}\n",
                ".gemini/.env": "",  # It would look further up for one.
            },
            variables={
                "GEMINI_CLI_HOME": str(start.state),
                "GEMINI_CLI_TRUST_WORKSPACE": "true",
                "GEMINI_CLI_NO_RELAUNCH": "1",
                "METADATA_SERVER_DETECTION": "none",
                GOOGLE.key_variable: start.launch.environment.get(GOOGLE.key_variable, "none"),
            },
            models=start.models,
            effort=effort,
        )

    def blank_session(self) -> tuple[str, dict[str, str]]:
        session, now = str(uuid.uuid4()), datetime.now(UTC).isoformat()
        head = {"sessionId": session, "projectHash": _PROJECT, "startTime": now, "lastUpdated": now}
        # It looks for the start of the id at the end of the name.
        return session, {f"{_CHATS}/session-{session}-{session[:8]}.jsonl": f"{json.dumps(head)}\n"}

    def use_of(self, call: Update, spec: Spec) -> Use:
        use = super().use_of(call, spec)
        match call.meta:
            case {"gemini-cli": {"mcp": {"server_name": server, "tool_name": tool}}}:
                return Use(f"mcp__{server}__{tool}", use.arguments)
        if use.tool not in ("Bash", "Read", "Edit"):  # Its title could pass for any tool.
            return replace(use, tool=call.tool_call_id.rpartition("__")[0] or "unnamed")
        return use


def _server(server: McpServer) -> dict[str, Any]:
    timeout = {"timeout": PATIENCE_SECONDS * 1000}
    if server.url:
        return {"httpUrl": server.url, "headers": server.headers, **timeout}
    return {"command": server.command, "args": server.args, "env": server.env, **timeout}


class GeminiHarness(AcpHarness):
    kind = KIND
    preset = Gemini()


HARNESS = GeminiHarness
