"""How Claude Code is launched, and what it may do."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions

from hive_agent.core.programs import in_process_tree
from hive_agent.core.spec import Spec
from hive_agent.harness.claude import rules
from hive_agent.harness.claude.declaration import claude_binary
from hive_agent.harness.claude.project import Project
from hive_agent.harness.protocol import Persona
from swarm_host.config.run_keys import OWN_MCP_SERVER, McpServer
from swarm_host.files import write_text
from swarm_wire.agent_inference import Effective

SIDE_TURN_LIMIT = 8

_MAX_LINE_BYTES = 64 * 2**20
_FIXED_ENVIRONMENT = {
    # Each of these would start a turn, or call the model, with no mail to account for it.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_MCP_TASKS": "1",
    "CLAUDE_CODE_DISABLE_CRON": "1",
    "CLAUDE_CODE_RESUME_INTERRUPTED_TURN": "",
    "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "0",
    # Its memory lives outside the workdir.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    # Or `@/some/file` in a skill would be read, wherever it is.
    "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1",
    # The swarm's tools keep their own deadlines, and a person may take hours.
    "CLAUDE_CODE_SDK_MCP_TOOL_IDLE_TIMEOUT": "0",
}
_FIXED_SETTINGS = {"crossSessionInbound": "refuse", "remoteControlAtStartup": False}
# By default it retries for three minutes, while the header could be saying what is wrong.
_DEFAULT_ENVIRONMENT = {"CLAUDE_CODE_MAX_RETRIES": "2"}
# Claude Code starts hooks and MCP servers in the folder that it takes the project's settings from.
_SHELL_PREFIX = """\
#!/bin/sh
[ "$1" = -- ] && shift
shell=${{SHELL:-/bin/sh}}
if [ . -ef {folder} ]; then
  cd {workdir} || exit
  export CLAUDE_PROJECT_DIR={workdir}
  shell=/bin/sh
fi
exec {run} "$1"
"""


def built_in_tools(spec: Spec) -> list[str]:
    names = (entry.partition("(")[0] for entry in spec.config.tools)
    return [name for name in dict.fromkeys(names) if not name.startswith("mcp__")]


def mcp_servers(spec: Spec, project: Project) -> dict[str, dict[str, Any]]:
    """All but the swarm's own, as Claude Code's `mcpServers`."""
    servers = project.mcp_servers | {
        name: _mcp_entry(server) for name, server in spec.config.mcp_servers.items()
    }
    timeout = {"timeout": round(spec.config.silence_seconds * 1000)}
    return {name: server | timeout for name, server in servers.items()}


def options(
    spec: Spec, persona: Persona, project: Project, on: Effective, folder: Path, *, side: bool
) -> ClaudeAgentOptions:
    """Writes the process's files in `folder`: a command line would show secrets to every user.

    A side conversation has the same tools and system prompt, or it would miss the prompt cache.
    """
    config, servers = spec.config, mcp_servers(spec, project)
    fixed = _FIXED_ENVIRONMENT | {
        "CLAUDE_CODE_EFFORT_LEVEL": on.effort,  # It would beat the flag.
        "CLAUDE_CODE_SHELL_PREFIX": _shell_prefix(spec, folder),
    }
    if persona.is_subagent:  # A fallback could be to a model that `subagent_models` does not name.
        fixed["CLAUDE_CODE_NO_MODEL_FALLBACK"] = "1"
    # The variables are in the settings too, since there they beat those of the user's settings.
    settings = _settings(spec, project, side=side) | {"env": fixed}
    (folder / "settings.json").write_text(json.dumps(settings))
    for name, text in project.files.items():
        path = folder / ".claude" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace")
    flags: dict[str, str | None] = {"project-config-root": str(folder)}
    if servers:
        (folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        # Only its log tells of a server that has ended, or of a tool that it has left out.
        flags |= {"mcp-config": str(folder / "mcp.json"), "debug-to-stderr": None}
        fixed = fixed | {"CLAUDE_CODE_DEBUG_LOG_LEVEL": "debug"}
    if side:
        flags["no-session-persistence"] = None
    defaults = {name: os.environ.get(name, value) for name, value in _DEFAULT_ENVIRONMENT.items()}
    return ClaudeAgentOptions(
        cli_path=_launcher(spec),
        cwd=spec.workdir,
        add_dirs=list(spec.add_dirs),
        env=defaults | config.env | fixed,
        model=on.model,
        effort=on.effort,  # type: ignore[arg-type]
        max_turns=SIDE_TURN_LIMIT if side else None,
        # A list of what is allowed also keeps out the spawning tools of releases to come.
        tools=list(dict.fromkeys(built_in_tools(spec) + ["Skill"] * project.has_skills)),
        # Never `acceptEdits`, which would also let any Bash rule run `rm`.
        permission_mode="dontAsk",
        settings=str(folder / "settings.json"),
        # These two are the copy in `folder`. They also have it read the workdir's CLAUDE.md.
        setting_sources=list(dict.fromkeys([*config.setting_sources, "project", "local"])),
        strict_mcp_config=True,
        extra_args=flags,
        # Or `/clear` and `@/some/file` in a message would be carried out.
        verbatim_prompts=True,
        system_prompt={
            "type": "preset",
            "preset": "claude_code",
            "append": persona.system_prompt,
            "snapshot": False,  # Or a resumed conversation would ignore a new persona.
        },
        # They tell a long reply from silence, and when each model call has ended.
        include_partial_messages=True,
        max_buffer_size=_MAX_LINE_BYTES,
    )


def _settings(spec: Spec, project: Project, *, side: bool) -> dict[str, Any]:
    trusted = "project" in spec.config.setting_sources
    allow = [*rules.approvals(spec), *project.allow, f"mcp__{OWN_MCP_SERVER}"]
    allow += ["Skill"] * (trusted and project.has_skills)
    settings: dict[str, Any] = {
        "permissions": {
            "allow": [] if side else allow,
            "ask": project.ask,
            "deny": project.deny + rules.denials(spec),
            "additionalDirectories": project.add_dirs,
        }
    }
    if links := rules.stray_instructions(spec, spec.workdir):
        settings["claudeMdExcludes"] = [re.sub(r"[^\w/.]", "?", str(link)) for link in links]
    if not trusted:
        settings["disableSkillShellExecution"] = True
    if "Skill" not in built_in_tools(spec):  # It then has that tool only for the workdir's skills.
        settings |= {"disableBundledSkills": True, "skillOverrides": {"plugin-authoring": "off"}}
    return settings | _FIXED_SETTINGS


def _shell_prefix(spec: Spec, folder: Path) -> str:
    theirs = (os.environ | spec.config.env).get("CLAUDE_CODE_SHELL_PREFIX")
    script = _SHELL_PREFIX.format(
        folder=shlex.quote(str(folder)),
        workdir=shlex.quote(str(spec.workdir)),
        run=theirs or '"$shell" -c',
    )
    path = folder / "shell"
    path.write_text(script)
    path.chmod(0o700)
    if " -" not in str(path):
        return str(path)
    # It takes what follows the last " -" for arguments, except when it starts an MCP server.
    path.with_name("shell --").symlink_to(path)
    return f"{path} --"


def _launcher(spec: Spec) -> Path:
    """The SDK runs one executable with our whole environment; `process_tree` goes in between."""
    config = spec.config
    binary = claude_binary(config, spec.swarm)
    if not os.access(binary, os.X_OK):
        raise FileNotFoundError(f"there is no program at {binary}; set claude_path in swarm.toml")
    path = spec.state_dir / "claude"
    write_text(
        path, f'#!/bin/sh\nexec {shlex.join(in_process_tree([str(binary)], config))} "$@"\n', 0o700
    )
    return path


def _mcp_entry(server: McpServer) -> dict[str, Any]:
    if server.url:
        return {"type": "http", "url": server.url, "headers": server.headers}
    return {"command": server.command, "args": server.args, "env": server.env}
