"""How Claude Code is launched, and what it may do."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from claude_agent_sdk import ClaudeAgentOptions

from hive_agent.core import prompts
from hive_agent.core.spec import Spec
from hive_agent.harness.claude import rules
from hive_agent.harness.claude.declaration import claude_binary
from hive_agent.harness.claude.project import Project
from hive_agent.harness.protocol import Persona
from hive_agent.harness.rules import tools
from hive_agent.sandbox.launch import Launch
from hive_agent.sandbox.policy import Needs
from swarm_host import process_tree
from swarm_host.config import credentials
from swarm_host.config.run_keys import OWN_MCP_SERVER, McpServer
from swarm_wire import hosts
from swarm_wire.agent_state import Confinement

SIDE_TURN_LIMIT = 8

_MAX_LINE_BYTES = 64 * 2**20
_FIXED_ENVIRONMENT = {
    # Each of these would start a turn, or call the model, with no mail to account for it.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_MCP_TASKS": "1",
    "CLAUDE_CODE_DISABLE_CRON": "1",
    "CLAUDE_CODE_RESUME_INTERRUPTED_TURN": "",
    "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "0",
    # It would ask the operator for github.com.
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
    # Its memory lives outside the workdir.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    # Or `@/some/file` in a skill would be read, wherever it is.
    "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1",
    # So that its file has the whole turn before it gives the answer.
    "CLAUDE_CODE_EAGER_FLUSH": "1",
    # The swarm's tools keep their own deadlines, and a person may take hours.
    "CLAUDE_CODE_SDK_MCP_TOOL_IDLE_TIMEOUT": "0",
}
_THE_SDKS_VARIABLES = (
    *("CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SDK_READS_SESSION_STATE"),
    *("CLAUDE_AGENT_SDK_VERSION", "CLAUDE_AGENT_SDK_DERIVED_CLIENT_APP"),
)
_INSTRUCTIONS = ("CLAUDE.md", "CLAUDE.local.md")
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


@dataclass(frozen=True)
class Setup:
    """All that cannot change in a live process. A restart takes a quarter of a second."""

    model: str
    effort: str
    project: Project
    sandbox: Confinement
    granted_rules: Sequence[str]


def built_in_tools(spec: Spec, sandbox: Confinement) -> list[str]:
    names = (entry.partition("(")[0] for entry in tools(spec, sandbox))
    return [name for name in dict.fromkeys(names) if not name.startswith("mcp__")]


def runs_programs(spec: Spec) -> bool:
    """Whether its table asks for more than file tools. The default shell does not count."""
    config = spec.config
    has_a_shell = {"Bash", "PowerShell"} & set(built_in_tools(spec, Confinement.NONE))
    starts_a_server = any(server.command for server in config.mcp_servers.values())
    return bool(has_a_shell or starts_a_server or config.setting_sources)


def needs(spec: Spec, project: Project) -> Needs:
    """Only the servers of its table count: an agent may have written the workdir's."""
    binary, servers = claude_binary(spec.config, spec.swarm), spec.config.mcp_servers.values()
    if not os.access(binary, os.X_OK):
        raise FileNotFoundError(f"there is no program at {binary}; set claude_path in swarm.toml")
    urls = [urlsplit(server.url) for server in servers if server.url]
    above = (folder / name for folder in spec.workdir.parents for name in _INSTRUCTIONS)
    return Needs(
        programs=[[str(binary)], *([one.command, *one.args] for one in servers if one.command)],
        read=[path for path in above if os.path.isfile(path) and not path.is_symlink()],  # noqa: PTH113
        hidden=project.hidden,
        hosts=[hosts.rule_for(url.hostname, url.port or 443) for url in urls if url.hostname],
    )


def mcp_servers(spec: Spec, project: Project) -> dict[str, dict[str, Any]]:
    """All but the swarm's own, as Claude Code's `mcpServers`."""
    servers = project.mcp_servers | {
        name: _mcp_entry(server) for name, server in spec.config.mcp_servers.items()
    }
    timeout = {"timeout": round(spec.config.silence_seconds * 1000)}
    return {name: server | timeout for name, server in servers.items()}


def options(
    spec: Spec, persona: Persona, setup: Setup, launch: Launch, *, side: bool
) -> ClaudeAgentOptions:
    """Writes the process's files in its folder: a command line would show secrets to every user.

    A side conversation has the same tools and system prompt, or it would miss the prompt cache.
    """
    config, project, folder = spec.config, setup.project, launch.folder
    servers, isolated = mcp_servers(spec, project), setup.sandbox.isolates
    fixed = _FIXED_ENVIRONMENT | {
        "CLAUDE_CODE_EFFORT_LEVEL": setup.effort,  # It would beat the flag.
        "CLAUDE_CODE_SHELL_PREFIX": _shell_prefix(spec, folder),
    }
    if persona.is_subagent:  # A fallback could be to a model that `subagent_models` does not name.
        fixed["CLAUDE_CODE_NO_MODEL_FALLBACK"] = "1"
    if isolated:  # Each would be a question for the operator.
        fixed["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        fixed["CLAUDE_CODE_TMPDIR"] = launch.environment["TMPDIR"]
    if not credentials.usable(config, os.environ).get("ANTHROPIC_BASE_URL", "").strip():
        # Or it would take the gateway for a third party's, and leave out what those may lack.
        fixed["_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL"] = "1"
    # The variables are in the settings too, since there they beat those of the user's settings.
    settings = _settings(spec, setup, side=side) | {"env": fixed}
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
    variables = _DEFAULT_ENVIRONMENT | launch.environment | fixed
    # In a sandbox, the user's settings would be those that the agent has put in its own home.
    sources = [one for one in config.setting_sources if not (isolated and one == "user")]
    system = (persona.system_prompt, prompts.SANDBOX * isolated, project.users_instructions)
    return ClaudeAgentOptions(
        cli_path=_launcher(launch, [*variables, *_THE_SDKS_VARIABLES]),
        cwd=spec.workdir,
        add_dirs=list(spec.add_dirs),
        env=variables,
        model=setup.model,
        effort=setup.effort,  # type: ignore[arg-type]
        max_turns=SIDE_TURN_LIMIT if side else None,
        # A list of what is allowed also keeps out the spawning tools of releases to come.
        tools=list(
            dict.fromkeys(built_in_tools(spec, setup.sandbox) + ["Skill"] * project.has_skills)
        ),
        # Never `acceptEdits`, which would also let any Bash rule run `rm`.
        permission_mode="dontAsk",
        settings=str(folder / "settings.json"),
        # These two are the copy in `folder`. They also have it read the workdir's CLAUDE.md.
        setting_sources=list(dict.fromkeys([*sources, "project", "local"])),
        strict_mcp_config=True,
        extra_args=flags,
        # Or `/clear` and `@/some/file` in a message would be carried out.
        verbatim_prompts=True,
        system_prompt={
            "type": "preset",
            "preset": "claude_code",
            "append": "\n\n".join(filter(None, system)),
            "snapshot": False,  # Or a resumed conversation would ignore a new persona.
        },
        # They tell a long reply from silence, and when each model call has ended.
        include_partial_messages=True,
        max_buffer_size=_MAX_LINE_BYTES,
    )


def _settings(spec: Spec, setup: Setup, *, side: bool) -> dict[str, Any]:
    project, sandbox = setup.project, setup.sandbox
    trusted = "project" in spec.config.setting_sources
    allow = [*rules.approvals(spec, sandbox), *project.allow, *setup.granted_rules]
    allow += [f"mcp__{OWN_MCP_SERVER}"]
    allow += ["Skill"] * (trusted and project.has_skills)
    settings: dict[str, Any] = {
        "permissions": {
            "allow": [] if side else allow,
            "ask": project.ask,
            "deny": project.deny + ([] if sandbox.isolates else rules.denials(spec)),
            "additionalDirectories": project.add_dirs,
        }
    }
    if links := rules.stray_instructions(spec, spec.workdir):
        settings["claudeMdExcludes"] = [re.sub(r"[^\w/.]", "?", str(link)) for link in links]
    if not trusted:
        settings["disableSkillShellExecution"] = True
    if "Skill" not in built_in_tools(spec, sandbox):  # It has that tool only for the workdir's.
        settings |= {"disableBundledSkills": True, "skillOverrides": {"plugin-authoring": "off"}}
    if sandbox.isolates:  # It would ask Anthropic about each host, where the gateway decides.
        settings["skipWebFetchPreflight"] = True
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


def _launcher(launch: Launch, variables: list[str]) -> Path:
    """The SDK runs one executable with our whole environment; `process_tree` goes in between."""
    command = shlex.join([*process_tree.tree_prefix(variables), *launch.command])
    path = launch.folder / "claude"
    path.write_bytes(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
    path.chmod(0o700)
    return path


def _mcp_entry(server: McpServer) -> dict[str, Any]:
    if server.url:
        return {"type": "http", "url": server.url, "headers": server.headers}
    return {"command": server.command, "args": server.args, "env": server.env}
