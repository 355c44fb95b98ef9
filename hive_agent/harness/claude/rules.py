"""Claude Code's permission rules: what `tools` approves, and what no agent may touch."""

import os
import re
from pathlib import Path

from hive_agent.core.spec import Spec
from hive_agent.harness.claude.conversation_files import config_dir
from hive_agent.harness.rules import EDIT_TOOLS, READ_TOOLS, exactly, tools
from swarm_wire.agent_state import Confinement

# In its config dir. `projects` has the transcripts, and the long tool results that it reads back.
_READABLE = ("projects", "skills", "plugins", "commands", "rules", "plans", "CLAUDE.md")
_MADE_LATER = (".*", "*.json*", "sessions", "backups", "file-history", "shell-snapshots", "debug")
_MAX_PROJECT_NAME_CHARS = 200
_INSTRUCTIONS = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md")


def approvals(spec: Spec, sandbox: Confinement) -> list[str]:
    entries = tools(spec, sandbox)
    return [rule for one in entries for rule in _approvals(spec, one, isolated=sandbox.isolates)]


def denials(spec: Spec) -> list[str]:
    """For an agent with no sandbox to hide these."""
    private = [exactly(path) for path in spec.private]
    read_only = [exactly(path) for path in spec.read_only]
    environment = os.environ | spec.config.env
    home = Path(environment.get("HOME") or "/").resolve()
    private.append(f"{exactly(home)}/.claude.json*")
    for folder in {home / ".claude", (spec.workdir / config_dir(spec, isolated=False)).resolve()}:
        private += _secrets_in(folder, spec)
        read_only += [] if spec.workdir.is_relative_to(folder) else [exactly(folder)]
    return [
        f"{tool}(/{pattern}{below})"
        for tool, patterns in (("Read", private), ("Edit", private + read_only))
        for pattern in patterns
        for below in ("", "/**")
    ]


def anchored(rule: str, workdir: Path) -> str:
    """A rule of the workdir's, where `/path` starts from there, to mean the same in any file."""
    tool, bracket, path = rule.strip().partition("(")
    if not bracket or tool not in READ_TOOLS + EDIT_TOOLS:
        return rule.strip()
    if path.startswith("/") and not path.startswith("//"):
        path = f"/{exactly(workdir)}{path}"
    return f"{'Edit' if tool in EDIT_TOOLS else 'Read'}({path}"


def stray_instructions(spec: Spec, path: Path) -> list[Path]:
    """Links that pass off a file outside the agent's folders as instructions that apply to `path`.

    Claude Code would follow them, and show that file to the model.
    """
    if "project" in spec.config.setting_sources:
        return []
    path = Path(os.path.normpath(path))
    links = (
        folder / below / name
        for folder in (path, *path.parents)
        if folder.is_relative_to(spec.workdir)
        for below in ("", ".claude")
        for name in _INSTRUCTIONS
    )
    reached = (spec.workdir, *spec.add_dirs)
    targets = {link: Path(os.path.realpath(link)) for link in links}
    return [
        link
        for link, target in targets.items()
        if target.name not in _INSTRUCTIONS and not any(map(target.is_relative_to, reached))
    ]


def _approvals(spec: Spec, entry: str, *, isolated: bool) -> list[str]:
    """With no sandbox, a file tool's bare name would open the whole machine to it."""
    tool, bracket, paths = entry.partition("(")
    if tool in EDIT_TOOLS and bracket:
        return [f"Edit({paths}"]  # Claude Code matches paths for all of them under this name.
    if isolated:
        return [entry]
    if tool in EDIT_TOOLS:
        return [f"Edit(/{exactly(folder)}/**)" for folder in (spec.workdir, *spec.add_dirs)]
    return [] if entry in READ_TOOLS else [entry]  # Those need no approval in its folders.


def _secrets_in(folder: Path, spec: Spec) -> list[str]:
    """The logins and the transcripts in a config dir of Claude Code's."""
    if spec.workdir == folder:
        return [f"{exactly(folder)}/{name}" for name in (".c*.json*", "projects/**/*.jsonl")]
    patterns = [f"{exactly(folder)}/{name}" for name in (*_MADE_LATER, "projects/**/*.jsonl")]
    # Elsewhere a read needs the operator's leave anyway, and the list can be long.
    if any(folder.is_relative_to(reached) for reached in (spec.workdir, *spec.add_dirs)):
        own = re.sub("[^A-Za-z0-9]", "-", str(spec.workdir))[:_MAX_PROJECT_NAME_CHARS]
        others = [
            *(one for one in folder.glob("*") if one.name not in _READABLE),
            *(
                one
                for one in folder.glob("projects/*")
                if one.name[:_MAX_PROJECT_NAME_CHARS] != own
            ),
        ]
        patterns += map(exactly, sorted(others))
    return patterns
