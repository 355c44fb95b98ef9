"""How Claude Code is launched, and what it may do."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

import claude_agent_sdk
from claude_agent_sdk import ClaudeAgentOptions

from hive_agent.children import tethered
from hive_agent.harness import Role
from hive_agent.spec import Spec
from swarm_host.config_schema import OWN_MCP_SERVER, McpServer
from swarm_host.files import write_text

SIDE_TURN_LIMIT = 8

_READ_TOOLS = ("Read", "Glob", "Grep")
_EDIT_TOOLS = ("Edit", "Write", "NotebookEdit")
_MAX_LINE_BYTES = 64 * 2**20
_FIXED_ENVIRONMENT = {
    # A background task would start a turn that no mail accounts for.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    # Its memory lives outside the workdir.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    # The swarm's tools keep their own deadlines, and a person may take hours.
    "CLAUDE_CODE_SDK_MCP_TOOL_IDLE_TIMEOUT": "0",
}
# By default it retries for three minutes, while the header could be saying what is wrong.
_DEFAULT_ENVIRONMENT = {"CLAUDE_CODE_MAX_RETRIES": "2"}


def built_in_tools(spec: Spec) -> list[str]:
    names = (entry.partition("(")[0] for entry in spec.config.tools)
    return [name for name in dict.fromkeys(names) if not name.startswith("mcp__")]


def main_options(spec: Spec, role: Role) -> ClaudeAgentOptions:
    config = spec.config
    allow = [rule for entry in config.tools for rule in _approvals(spec, entry)]
    allow += [f"mcp__{server}" for server in (OWN_MCP_SERVER, *config.mcp_servers)]
    options = _options(spec, role, built_in_tools(spec), allow)
    if role.is_subagent:  # A fallback could be to a model that `subagent_models` does not name.
        options.env["CLAUDE_CODE_NO_MODEL_FALLBACK"] = "1"
    if config.mcp_servers:
        # In a file, since a command line would show their secrets to every user of the machine.
        servers = {name: _mcp_entry(server) for name, server in config.mcp_servers.items()}
        write_text(spec.state_dir / "mcp.json", json.dumps({"mcpServers": servers}))
        options.extra_args["mcp-config"] = str(spec.state_dir / "mcp.json")
    return options


def side_options(spec: Spec, role: Role) -> ClaudeAgentOptions:
    """It can read, and nothing else, and leaves no transcript."""
    tools = [tool for tool in built_in_tools(spec) if tool in _READ_TOOLS]
    options = _options(spec, role, tools, [])
    options.max_turns = SIDE_TURN_LIMIT
    options.extra_args["no-session-persistence"] = None
    return options


def _options(spec: Spec, role: Role, tools: list[str], allow: list[str]) -> ClaudeAgentOptions:
    config = spec.config
    deny = [
        f"{tool}(/{_exactly(path)}{below})"
        for tool, paths in (("Read", spec.private), ("Edit", spec.private + spec.read_only))
        for path in paths
        for below in ("", "/**")
    ]
    defaults = {name: os.environ.get(name, value) for name, value in _DEFAULT_ENVIRONMENT.items()}
    return ClaudeAgentOptions(
        cli_path=_launcher(spec),
        cwd=spec.workdir,
        add_dirs=list(spec.add_dirs),
        env=defaults | config.env | _FIXED_ENVIRONMENT,
        # A list of what is allowed also keeps out the spawning tools of releases to come.
        tools=tools,
        # Never `acceptEdits`, which would also let any Bash rule run `rm`.
        permission_mode="dontAsk",
        settings=json.dumps({"permissions": {"allow": allow, "deny": deny}}),
        setting_sources=list(config.setting_sources),
        strict_mcp_config=True,
        # Or `/clear` and `@/some/file` in a message would be carried out.
        verbatim_prompts=True,
        system_prompt={
            "type": "preset",
            "preset": "claude_code",
            "append": role.system_prompt,
            "snapshot": False,  # Or a resumed conversation would ignore a new role.
        },
        # They tell a long reply from silence, and when each model call has ended.
        include_partial_messages=True,
        max_buffer_size=_MAX_LINE_BYTES,
    )


def _approvals(spec: Spec, entry: str) -> list[str]:
    """Approving a file tool by its bare name would open the whole machine to it."""
    tool, bracket, paths = entry.partition("(")
    if tool in _EDIT_TOOLS and bracket:
        return [f"Edit({paths}"]  # Claude Code matches paths for all of them under this name.
    if tool in _EDIT_TOOLS:
        return [f"Edit(/{_exactly(folder)}/**)" for folder in (spec.workdir, *spec.add_dirs)]
    return [] if entry in _READ_TOOLS else [entry]  # Those need no approval in its folders.


def _exactly(path: Path) -> str:
    """Escaped twice: as a pattern, and then as the inside of a rule."""
    pattern = re.sub(r"[*?\[\]\\]", r"\\\g<0>", str(path).rstrip("/"))
    return re.sub(r"[()\\]", r"\\\g<0>", pattern)


def _launcher(spec: Spec) -> Path:
    """The SDK runs one executable with our whole environment; this puts the tether in between."""
    config = spec.config
    # Never one found on PATH: its version is unknown, and so is whose account it would spend.
    bundled = Path(claude_agent_sdk.__file__).with_name("_bundled") / "claude"
    binary = spec.swarm.resolve(config.claude_path) if config.claude_path else bundled
    if not os.access(binary, os.X_OK):
        raise FileNotFoundError(f"there is no program at {binary}; set claude_path in swarm.toml")
    path = spec.state_dir / "claude"
    write_text(path, f'#!/bin/sh\nexec {shlex.join(tethered([str(binary)], config))} "$@"\n', 0o700)
    return path


def _mcp_entry(server: McpServer) -> dict[str, Any]:
    if server.url:
        return {"type": "http", "url": server.url, "headers": server.headers}
    return {"command": server.command, "args": server.args, "env": server.env}
