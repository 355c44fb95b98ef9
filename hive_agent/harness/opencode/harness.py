"""How OpenCode is configured, and what its calls mean."""

import json
import os
import re
import secrets
import shlex
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hive_agent.core.spec import Spec
from hive_agent.harness.acp.harness import AcpHarness
from hive_agent.harness.acp.messages import Update
from hive_agent.harness.acp.permits import Use
from hive_agent.harness.acp.preset import HOOK_SOCKET, PATIENCE_SECONDS, Configured, Preset, Start
from hive_agent.harness.opencode.declaration import KIND
from swarm_host.config import credentials
from swarm_host.config.providers import ANTHROPIC, GOOGLE, OPENAI
from swarm_host.config.run_keys import McpServer
from swarm_host.files import read_text
from swarm_wire.agent_inference import Effort, Source
from swarm_wire.errors import SwarmError

_OWN_SERVER = "server"
"""The provider for an endpoint that is not OpenAI's. Any such one has Chat Completions."""
_VERSION_PATHS = {OPENAI: "", ANTHROPIC: "/v1", GOOGLE: "/v1beta"}
_DEFAULTS = {
    OPENAI: "gpt-5.6-terra",
    ANTHROPIC: "claude-sonnet-4-6",
    GOOGLE: "gemini-3.1-pro-preview",
}
"""Left to itself it takes a dearer variant of the first, and for Google a model that draws."""
_NEED_RIPGREP = ("grep", "glob", "skill")
_SHELL = Path(__file__).with_name("shell.py").resolve()
_FAMILIES = {"claude-": ANTHROPIC, "gemini-": GOOGLE}
_SWITCHED_OFF = (
    *("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"),
    *("CLAUDE_CODE", "PROJECT_CONFIG"),
)
_FIXED = {
    "autoupdate": False,
    "share": "disabled",
    "lsp": False,
    "formatter": False,
    "snapshot": False,
    "agent": {"title": {"disable": True}},
    "experimental": {"continue_loop_on_deny": True, "mcp_timeout": PATIENCE_SECONDS * 1000},
}
_PERMISSIONS = {
    "*": "ask",
    **dict.fromkeys(("task", "question", "webfetch", "websearch"), "deny"),
    # Each use of a file outside the workdir is asked about anyway.
    **dict.fromkeys(("external_directory", "todowrite", "skill", "doom_loop"), "allow"),
}
# Without these it would fetch its package for plugins.
_NOTHING_TO_INSTALL = {
    "config/opencode/node_modules/.keep": "",
    "config/opencode/package-lock.json": json.dumps(
        {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    ),
}
_CONFIG_FILES = ("opencode.json", "opencode.jsonc")
_MAY_NAME_PLUGINS = re.compile(r'"plugins?"(?!\s*:\s*\[\s*\])|\\u')
_MAX_CONFIG_BYTES = 2**20


class OpenCode(Preset):
    instructions = ("AGENTS.md", "CLAUDE.md")
    conversation = ("opencode.db", "opencode.db-wal")
    asks_first = True
    steers_by_prompt = True
    has_late_arguments = True
    scripts = (_SHELL,)
    port_option = "--port"
    tries_anyway = ("fs/write_text_file",)

    def to_hide(self, spec: Spec) -> list[Path]:
        """It runs the project's plugins even when it is told to read no config of the project's."""
        if "project" in spec.config.setting_sources:
            return []
        found = []
        for folder in (spec.workdir, *spec.workdir.parents):
            own = folder / ".opencode"
            found += [one for one in (own / "plugin", own / "plugins") if os.path.isdir(one)]  # noqa: PTH112
            configs = (one / name for one in (folder, own) for name in _CONFIG_FILES)
            found += filter(_may_name_plugins, configs)
            if os.path.lexists(folder / ".git"):
                break
        return found

    def configure(self, start: Start) -> Configured:
        config, launch, state = start.spec.config, start.launch, start.state
        providers: dict[str, Any] = {
            one.name: {
                "options": {
                    "baseURL": launch.session.url_of(one) + path,
                    "apiKey": launch.environment.get(one.key_variable, "none"),
                }
            }
            for one, path in _VERSION_PATHS.items()
            if credentials.has_a_key(config, os.environ, one)
        }
        if not providers:
            mend = credentials.mend_for_no_key(config, os.environ, isolated=True)
            raise SwarmError("it has no model key", mend)
        model = start.model or next(_DEFAULTS[one] for one in _DEFAULTS if one.name in providers)
        has_own_server = not credentials.is_the_makers_own(config, os.environ, OPENAI)
        models = _full_names(model, list(providers), has_own_server)
        if has_own_server:
            providers[_OWN_SERVER] = {
                **providers[OPENAI.name],
                "npm": "@ai-sdk/openai-compatible",
                "models": {model: _model_of_own_server(start)},
            }
        path = launch.environment.get("PATH")
        # It would fetch ripgrep. Without these tools the model searches by command.
        left_out = () if shutil.which("rg", path=path) else _NEED_RIPGREP
        shell = [*start.relay(HOOK_SOCKET, _SHELL), shutil.which("bash", path=path) or "/bin/sh"]
        whole = {
            **_FIXED,
            "permission": _PERMISSIONS | dict.fromkeys(left_out, "deny"),
            "shell": str(start.script("bash", f'exec {shlex.join(shell)} "$@"')),
            "enabled_providers": list(providers),
            "provider": providers,
            "instructions": [str(state / "role.md")],
            "mcp": {name: _server(one) for name, one in start.mcp_servers.items()},
        }
        # It would put a file or a variable in the place of `{file:...}` or `{env:...}`.
        as_json = re.sub(r"\{(?=(env|file):)", r"\\u007b", json.dumps(whole))
        return Configured(
            files={"role.md": start.role, **_NOTHING_TO_INSTALL},
            variables={
                **{f"OPENCODE_DISABLE_{one}": "1" for one in _SWITCHED_OFF},
                "OPENCODE_PURE": "1",
                "OPENCODE_CONFIG_CONTENT": as_json,
                "OPENCODE_DB": str(state / "opencode.db"),
                "OPENCODE_SERVER_PASSWORD": secrets.token_hex(16),  # It serves HTTP on loopback.
                "XDG_CONFIG_HOME": str(state / "config"),
            },
            models=models,
        )

    def use_of(self, call: Update, spec: Spec) -> Use:
        use = super().use_of(call, spec)
        if call.kind == "search":
            return replace(use, paths=[spec.workdir / str(use.arguments.get("path", ""))])
        return use

    def use_in_hook(self, question: Any, spec: Spec) -> tuple[None, Use]:
        return None, Use("Bash", {"command": question}, str(question))

    def answer_to_hook(self, refusal: str | None) -> object:
        return refusal

    def answer_among(self, messages: list[str], prompts: int) -> list[str]:
        """When it compacts, it reports the summary as a message, and then has the model go on."""
        return [*messages[:-2], messages[-1]] if len(messages) > prompts else messages


def _full_names(model: str, with_a_key: list[str], has_own_server: bool) -> list[str]:
    """What OpenCode may call it, the likeliest first. Each begins with a provider's name."""
    makers = [one.name for family, one in _FAMILIES.items() if model.startswith(family)]
    names = [model, *(f"{maker}/{model}" for maker in makers)]
    known = [one for one in names if "/" in one and one.partition("/")[0] in with_a_key]
    return [*known, f"{_OWN_SERVER if has_own_server else OPENAI.name}/{model}"]


def _model_of_own_server(start: Start) -> dict[str, Any]:
    if start.on.effort_source is Source.DEFAULT:  # A model that cannot think may refuse any effort.
        return {}
    return {"reasoning": True, "variants": {one: {"reasoningEffort": one} for one in Effort}}


def _may_name_plugins(config: Path) -> bool:
    with suppress(OSError, SwarmError):
        return config.is_file() and bool(
            _MAY_NAME_PLUGINS.search(read_text(config, _MAX_CONFIG_BYTES))
        )
    return os.path.exists(config)  # noqa: PTH110


def _server(server: McpServer) -> dict[str, Any]:
    if server.url:
        return {"type": "remote", "url": server.url, "headers": server.headers}
    return {"type": "local", "command": [server.command, *server.args], "environment": server.env}


class OpenCodeHarness(AcpHarness):
    kind = KIND
    preset = OpenCode()


HARNESS = OpenCodeHarness
