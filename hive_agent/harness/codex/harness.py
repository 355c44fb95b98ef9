"""How Codex is configured, and what its calls mean.

Codex has no mode in which it asks about each command, so a hook does. Its own sandbox is off,
since it runs in the swarm's.
"""

import json
import re
import shlex
from typing import Any

import msgspec

from hive_agent.core import prompts
from hive_agent.core.spec import Spec
from hive_agent.core.toolbox import ToolResult
from hive_agent.harness.acp.harness import AcpHarness
from hive_agent.harness.acp.messages import Update
from hive_agent.harness.acp.permits import Use
from hive_agent.harness.acp.preset import HOOK_SOCKET, PATIENCE_SECONDS, Configured, Preset, Start
from hive_agent.harness.codex.declaration import KIND
from swarm_host.config.providers import OPENAI
from swarm_host.config.run_keys import McpServer

_FEATURES_OFF = (
    # These call home, or a model.
    *("apps", "plugins", "image_generation", "api_key_model_discovery", "memories"),
    *("skill_mcp_dependency_install", "tool_suggest"),
    # These would go on with no mail to account for it.
    *("goals", "multi_agent", "sleep_tool", "unbounded_connection_retries"),
    "enable_request_compression",  # The gateway reads the model's name there.
    "unified_exec_tty",  # What is typed into a running command would be neither judged nor logged.
    "instant_interrupt",  # Or mail that steers would abandon a running command.
)
_FIXED = {
    "check_for_update_on_startup": False,
    "web_search": "disabled",
    "analytics": {"enabled": False},
    "feedback": {"enabled": False},
    "otel": {"metrics_exporter": "none"},
    "agents": {"enabled": False},
    "features": dict.fromkeys(_FEATURES_OFF, False),
    # A login shell would replace PATH, and the filter would drop GIT_CONFIG_KEY_0.
    "allow_login_shell": False,
    "shell_environment_policy": {"ignore_default_excludes": True},
    "tools": {"experimental_request_user_input": {"enabled": False}},
}
_HARMLESS = ("update_plan", "list_mcp_resources", "list_mcp_resource_templates")
_FOR_A_PERSON = ("request_user_input", "request_user_input_async", "send_message_to_user_async")
_PATCHED = re.compile(r"^\s*\*\*\* (?:\w+ File|Move to): (.+?)\s*$", re.MULTILINE)


class _Question(msgspec.Struct):
    tool_name: str
    tool_use_id: str
    tool_input: dict[str, Any] | str | None = None


class Codex(Preset):
    instructions = ("AGENTS.override.md", "AGENTS.md")
    conversation = ("sessions/*/*/*/rollout-*{session}.jsonl",)
    only_appends = True
    asks_first = True
    asks_only_by_hook = True
    own_header = "x-hive-harness"
    keeps_its_first_role = True

    def configure(self, start: Start) -> Configured:
        import tomlkit

        workdir = start.spec.workdir
        provider = {
            "name": "swarm",
            "base_url": start.launch.session.url_of(OPENAI),
            "wire_api": "responses",
            "http_headers": {self.own_header: KIND.name},
            "request_max_retries": 2,
            "stream_max_retries": 2,
        }
        if OPENAI.key_variable in start.launch.environment:
            provider["env_key"] = OPENAI.key_variable
        config = {
            **({"model": start.model} if start.model else {}),
            "model_reasoning_effort": start.on.effort,
            "model_provider": "swarm",
            "developer_instructions": start.role,
            **_FIXED,
            "model_providers": {"swarm": provider},
            "mcp_servers": {name: _server(one) for name, one in start.mcp_servers.items()},
            "projects": {
                str(one): {"trust_level": "untrusted"} for one in (workdir, *workdir.parents)
            },
        }
        judge = {
            "type": "command",
            "command": shlex.join(start.relay(HOOK_SOCKET)),
            "timeout": PATIENCE_SECONDS,
        }
        # Here, where no file can change it.
        hooks = {"bypass_hook_trust": True, "hooks": {"PreToolUse": [{"hooks": [judge]}]}}
        return Configured(
            files={"config.toml": tomlkit.dumps(config)},
            variables={
                "CODEX_HOME": str(start.state),
                "CODEX_CONFIG": json.dumps(hooks),
                "INITIAL_AGENT_MODE": "agent-full-access",
                "NO_BROWSER": "1",
            },
            # The adapter marks as trusted the folder that it is given, letter for letter. Codex
            # looks up the plain path, and so loads nothing of the workdir's `.codex`.
            cwd=f"{workdir}/.",
            models=start.models,
            effort=start.on.effort,
        )

    def use_in_hook(self, question: Any, spec: Spec) -> tuple[str, Use]:
        asked = msgspec.convert(question, _Question)
        given = asked.tool_input
        given = given if isinstance(given, dict) else {"input": given}
        text = str(given.get("command", ""))
        instead = prompts.NOBODY_WATCHES if asked.tool_name in _FOR_A_PERSON else None
        use = Use(asked.tool_name, given, is_harmless=asked.tool_name in _HARMLESS, instead=instead)
        if asked.tool_name == "Bash":
            use = Use("Bash", given, text)
        elif asked.tool_name == "apply_patch":
            paths = [spec.workdir / one for one in _PATCHED.findall(text)]
            use = Use("Edit", {"patch": text}, paths=paths)
        elif asked.tool_name == "view_image":
            use = Use("Read", given, paths=[spec.workdir / str(given.get("path"))])
        return asked.tool_use_id, use

    def answer_to_hook(self, refusal: str | None) -> object:
        denial = {"permissionDecision": "deny", "permissionDecisionReason": refusal}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **denial}} if refusal else {}

    def output_in(self, update: Update) -> str:
        match update.meta:
            case {"terminal_output_delta": {"data": str(output)}}:
                return output
        return ""

    def result_of(self, call: Update, output: str) -> ToolResult:
        match call.raw_output:
            case {"result": {"content": list(parts)}}:
                output = "\n".join(str(one.get("text", "")) for one in parts)
        return super().result_of(call, output)

    def is_its_own_remark(self, chunk: Update) -> bool:
        return chunk.message_id is None


def _server(server: McpServer) -> dict[str, Any]:
    common = {
        "required": True,
        "default_tools_approval_mode": "approve",  # The hook has judged it.
        "tool_timeout_sec": PATIENCE_SECONDS,
        "startup_timeout_sec": 60,
    }
    if server.url:
        return {"url": server.url, **common, "http_headers": server.headers}
    return {"command": server.command, "args": server.args, **common, "env": server.env}


class CodexHarness(AcpHarness):
    kind = KIND
    preset = Codex()


HARNESS = CodexHarness
