"""What counts of the files that a workdir holds for Claude Code.

Claude Code would take all of them or none, so it is given a copy. What informs or narrows is always
in the copy, what widens or runs only with `setting_sources`, and what the swarm fixes never.
"""

import json
import os
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from hive_agent.core.spec import Spec
from hive_agent.harness.claude import skills
from hive_agent.harness.claude.conversation_files import config_dir
from hive_agent.harness.claude.rules import anchored
from hive_agent.harness.rules import denied_files
from hive_agent.sandbox.sandbox import Sandbox
from swarm_host.config.run_keys import OWN_MCP_SERVER
from swarm_host.files import read_text
from swarm_wire.errors import SwarmError

_SETTINGS_FILES = {"project": "settings.json", "local": "settings.local.json"}
_MAX_FILE_BYTES = 2 * 2**20
_MAX_INSTRUCTIONS_BYTES = 2**16
# A list of what is allowed also keeps out the keys of releases to come.
_TRUSTED_KEYS = (
    *("attribution", "includeCoAuthoredBy", "includeGitInstructions", "language", "outputStyle"),
    *("claudeMdExcludes", "respectGitignore", "sandbox", "skillOverrides"),
    *("enabledPlugins", "extraKnownMarketplaces", "disableSkillShellExecution"),
)
_STEERS_CLAUDE_CODE = re.compile(
    r"_?(ANTHROPIC|CLAUDE).*|MAX_THINKING_TOKENS|FALLBACK_FOR_ALL_PRIMARY_MODELS"
    r"|API_(TIMEOUT_MS|FORCE_IDLE_TIMEOUT)|ENABLE_(TOOL_SEARCH|CLAUDEAI_.*|PROMPT_CACHING.*)"
    r"|DISABLE_(AUTOUPDATER|(AUTO_)?COMPACT|INTERLEAVED_THINKING|PROMPT_CACHING.*)"
    r"|DISABLE_(TELEMETRY|ERROR_REPORTING|GROWTHBOOK)"
    r"|MCP_((TOOL_)?TIMEOUT|CONNECT.*|PROTOCOL_NEGOTIATION|SDK_GENERATION)"
    # Its runtime, and how it reaches the model.
    r"|BUN_(OPTIONS|BE_BUN|CONFIG_.*|INSPECT.*)|HOME|(HTTPS?|ALL|NO)_PROXY"
    r"|SSL_CERT_(FILE|DIR)|NODE_(EXTRA_CA_CERTS|TLS_REJECT_UNAUTHORIZED)",
    re.IGNORECASE,
)
_CHOOSES_THE_ENDPOINT = re.compile("ANTHROPIC_BASE_URL|CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY)")
_CLOUD_LOGIN = ("AWS_", "AZURE_", "GOOGLE_", "GCLOUD_", "CLOUDSDK_", "CLOUD_ML_", "VERTEX_")

# Claude Code would drop any other rule without a word.
_Rule = Annotated[str, msgspec.Meta(pattern=r"(?s)^\s*[^()\s]+(\(.*\))?\s*$")]
_Shape = TypeVar("_Shape")
_Read = Callable[[Path, int], str]


class _Limits(msgspec.Struct):
    deny: list[_Rule] = []
    ask: list[_Rule] = []


class _AnySettings(msgspec.Struct):
    permissions: _Limits = msgspec.field(default_factory=_Limits)


class _Grants(msgspec.Struct, rename="camel"):
    allow: list[str] = []
    additional_directories: list[str] = []


class _TrustedSettings(msgspec.Struct, rename="camel"):
    permissions: _Grants = msgspec.field(default_factory=_Grants)
    env: dict[str, str | int | float | bool] = {}
    hooks: dict[str, list[dict[str, Any]]] = {}
    disable_all_hooks: bool | None = None
    disabled_mcpjson_servers: list[str] = []


class _McpFile(msgspec.Struct, rename="camel"):
    mcp_servers: dict[str, dict[str, Any]] = {}


@dataclass
class _Settings:
    """One file of the copy."""

    env: dict[str, object] = field(default_factory=dict)
    hooks: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    other: dict[str, object] = field(default_factory=dict)


@dataclass
class Project:
    folder: tuple[int, int]
    """The workdir's device and inode: a process stays in a folder that was deleted or moved."""
    deny: list[str] = field(default_factory=list)
    ask: list[str] = field(default_factory=list)
    allow: list[str] = field(default_factory=list)
    add_dirs: list[str] = field(default_factory=list)
    mcp_servers: dict[str, dict[str, Any]] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """The copy of `.claude`, by relative path."""
    has_skills: bool = False
    hooks_off: bool = False
    ignored_env: list[str] = field(default_factory=list)
    hidden: list[Path] = field(default_factory=list)
    """What its deny rules name, and so a shell must not read either."""
    users_instructions: str = ""


def read_project(spec: Spec, sandbox: Sandbox) -> Project:
    """Raises `SwarmError`, since to go on without a file would be to drop its deny rules."""
    try:
        return _read_project(spec, sandbox)
    except OSError as error:
        raise SwarmError(f"cannot read {error.filename}: {error.strerror}") from None


def _read_project(spec: Spec, sandbox: Sandbox) -> Project:
    workdir, sources, read = spec.workdir, spec.config.setting_sources, sandbox.read_text
    found = workdir.stat()
    project = Project((found.st_dev, found.st_ino))
    project.deny += [anchored(rule, workdir) for rule in spec.config.deny]
    kept = {name: _Settings() for name in _SETTINGS_FILES.values()}
    if "user" in sources:
        _read_users(spec, project, kept[_SETTINGS_FILES["project"]], isolated=sandbox.kind.isolates)
    project.files |= skills.copies(workdir / ".claude", sandbox, trusted="project" in sources)
    project.has_skills = bool(project.files)
    if "project" in sources:
        _, listed = _load(workdir / ".mcp.json", _McpFile, read)
        project.mcp_servers = listed.mcp_servers
        project.mcp_servers.pop(OWN_MCP_SERVER, None)
        for style in sorted(workdir.glob(".claude/output-styles/*.md")):
            project.files[f"output-styles/{style.name}"] = read(style, _MAX_FILE_BYTES)
    for source, name in _SETTINGS_FILES.items():
        path = workdir / ".claude" / name
        _take(path, read, spec, project, kept[name] if source in sources else None)
    for name, settings in kept.items():
        hooks = {} if project.hooks_off else settings.hooks
        project.files[name] = json.dumps(settings.other | {"env": settings.env, "hooks": hooks})
    project.hidden = denied_files(workdir, project.deny)
    return project


def _read_users(spec: Spec, project: Project, into: _Settings, *, isolated: bool) -> None:
    """In a sandbox Claude Code cannot see the user's files, so they go into the copy too."""
    folder = Path(config_dir(spec, isolated=False))
    if isolated:
        _take(folder / "settings.json", read_text, spec, project, into)
        project.files |= skills.copies(folder, None, trusted=True)
        with suppress(FileNotFoundError):
            project.users_instructions = read_text(folder / "CLAUDE.md", _MAX_INSTRUCTIONS_BYTES)
        return
    _, settings = _load(folder / "settings.json", _TrustedSettings, read_text)
    if names := [name for name in settings.env if _CHOOSES_THE_ENDPOINT.fullmatch(name)]:
        problem = f"{folder}/settings.json sets {names[0]}, so its calls would not be counted"
        raise SwarmError(problem, "set that in the agent's `env` instead")


def _take(path: Path, read: _Read, spec: Spec, project: Project, into: _Settings | None) -> None:
    """Of a file that is not trusted, and so goes `into` nothing, only the limits count."""
    workdir = spec.workdir
    _, limits = _load(path, _AnySettings, read)
    project.deny += [anchored(rule, workdir) for rule in limits.permissions.deny]
    project.ask += [anchored(rule, workdir) for rule in limits.permissions.ask]
    if into is None:
        return
    whole, trusted = _load(path, _TrustedSettings, read)
    project.allow += [anchored(rule, workdir) for rule in trusted.permissions.allow]
    project.add_dirs += trusted.permissions.additional_directories
    for server in trusted.disabled_mcpjson_servers:
        project.mcp_servers.pop(server, None)
    if trusted.disable_all_hooks is not None:
        project.hooks_off = trusted.disable_all_hooks
    project.ignored_env += [key for key in trusted.env if _is_fixed(key, spec)]
    into.other |= {key: whole[key] for key in _TRUSTED_KEYS if key in whole}
    into.env |= {key: one for key, one in trusted.env.items() if key not in project.ignored_env}
    for event, groups in trusted.hooks.items():
        into.hooks.setdefault(event, []).extend(_hook_group(group, workdir) for group in groups)


def _load(path: Path, shape: type[_Shape], read: _Read) -> tuple[dict[str, Any], _Shape]:
    try:
        whole = json.loads(read(path, _MAX_FILE_BYTES).strip() or "{}")
        return whole, msgspec.convert(whole, shape)
    except (FileNotFoundError, NotADirectoryError):
        return {}, shape()
    except (ValueError, RecursionError) as error:
        problem = re.sub("`str` matching regex '.*'", "a rule like Read(./.env)", str(error))
        raise SwarmError(f"{path} is not valid: {problem}") from None


def _is_fixed(variable: str, spec: Spec) -> bool:
    on_a_cloud = any(name.startswith("CLAUDE_CODE_USE_") for name in os.environ | spec.config.env)
    return (
        variable in spec.config.env
        or _STEERS_CLAUDE_CODE.fullmatch(variable) is not None
        or (on_a_cloud and variable.startswith(_CLOUD_LOGIN))
    )


def _hook_group(group: dict[str, Any], workdir: Path) -> dict[str, Any]:
    if not isinstance(hooks := group.get("hooks"), list):
        return group
    return group | {"hooks": [_hook(one, workdir) for one in hooks if isinstance(one, dict)]}


def _hook(given: dict[str, Any], workdir: Path) -> dict[str, Any]:
    hook = dict(given)
    if hook.pop("asyncRewake", False):  # It would start a turn when it ends.
        hook["async"] = True
    if isinstance(hook.get("args"), list):  # Only a line for the shell is run in the workdir.
        words = map(str, [hook.get("command", ""), *hook.pop("args")])
        here = str(workdir)
        hook["command"] = shlex.join(word.replace("${CLAUDE_PROJECT_DIR}", here) for word in words)
    return hook
