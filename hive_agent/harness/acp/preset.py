"""What differs between ACP agents. As it stands, it suits one of which nothing is known."""

import json
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from hive_agent.core.spec import Spec
from hive_agent.core.toolbox import ToolResult
from hive_agent.harness.acp.declaration import ITS_OWN_DEFAULT
from hive_agent.harness.acp.messages import Block, Update
from hive_agent.harness.acp.permits import Use
from hive_agent.sandbox.launch import Launch
from swarm_host.config.run_keys import OWN_MCP_SERVER, McpServer
from swarm_wire.agent_inference import Effective

RELAY = Path(__file__).with_name("relay.py").resolve()
TOOLS_SOCKET = "tools"
HOOK_SOCKET = "hook"
SERVERS_SOCKET = "servers"
PATIENCE_SECONDS = 24 * 24 * 3600
"""For whatever may wait for a person. A timer in JavaScript cannot be longer."""

_TOOLS_BY_KIND = {
    **dict.fromkeys(("read", "search"), "Read"),
    **dict.fromkeys(("edit", "delete", "move"), "Edit"),
    "execute": "Bash",
    "fetch": "WebFetch",
}


@dataclass(frozen=True)
class Start:
    """What a preset is given to configure one process."""

    spec: Spec
    on: Effective
    role: str
    state: Path
    """This conversation's folder, in the agent's own home."""
    launch: Launch

    @property
    def model(self) -> str | None:
        return None if self.on.model == ITS_OWN_DEFAULT else self.on.model

    @property
    def models(self) -> list[str]:
        return [self.model] if self.model else []

    @cached_property
    def mcp_servers(self) -> dict[str, McpServer]:
        """ACP does not tell of a server that has ended, so each runs under a script that does."""
        program, *arguments = self.relay(TOOLS_SOCKET)
        servers = {OWN_MCP_SERVER: McpServer(program, arguments)}
        enter = shlex.join(["cd", str(self.spec.workdir)])
        tell = shlex.join(self.relay(SERVERS_SOCKET))
        for name, server in self.spec.config.mcp_servers.items():
            if server.command:
                run = f"{enter} && {shlex.join([server.command, *server.args])}"
                watched = f'{run} || echo "[\\"{name}\\", $?]" | {tell} >/dev/null'
                server = McpServer(str(self.script(f"server-{name}", watched)), env=server.env)
            servers[name] = server
        return servers

    def relay(self, socket: str, script: Path = RELAY) -> list[str]:
        python = str(Path(sys.executable).resolve())
        return [python, "-I", "-S", str(script), str(self.launch.folder), socket]

    def script(self, name: str, line: str) -> Path:
        """Writes one that the agent can run, and cannot change."""
        (path := self.launch.folder / name).write_bytes(os.fsencode(f"#!/bin/sh\n{line}\n"))
        path.chmod(0o700)
        return path


@dataclass
class Configured:
    files: dict[str, str] = field(default_factory=dict)
    """By their paths in the conversation's folder."""
    variables: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    """The workdir as its session is told of it."""
    models: Sequence[str] = ()
    """Its names for the model. The first that the session offers is chosen."""
    effort: str | None = None
    """What the configuration has made of it, if the session offers no choice."""
    has_the_role: bool = True
    has_the_servers: bool = True


class Preset:
    instructions: Sequence[str] = ()
    """The workdir's files that it no longer reads once it distrusts that. The first counts."""
    conversation: Sequence[str] = ()
    """Patterns of the files that hold a session, in the conversation's folder."""
    only_appends = False
    """Whether that is one file of lines, which can be cut back and carried to another hive."""
    asks_first = False
    """Whether it asks about each call, and calls no model but through the gateway."""
    asks_only_by_hook = False
    """If so, a tool that runs before any question on `HOOK_SOCKET` has gone unjudged."""
    has_late_arguments = False
    """Whether it may ask about a call before it has reported the arguments."""
    own_header: str | None = None
    """One that its calls of a model have, and those of its commands do not."""
    scripts: Sequence[Path] = ()
    """Of ours, which it runs."""
    steers_by_prompt = False
    """Whether a second prompt joins the turn."""
    keeps_its_first_role = False
    """Whether a session that it resumes must be told of a new role in a prompt."""
    starts_elsewhere = False
    """Whether its process begins in the conversation's folder, and not in the workdir."""
    port_option: str | None = None
    """The option that names its port, if it cannot do without listening on one."""
    tries_anyway: Sequence[str] = ()
    """The methods that it calls though they were not offered, and does without."""

    def to_hide(self, spec: Spec) -> list[Path]:
        """What it would run of the workdir's, whatever it is told."""
        return []

    def configure(self, start: Start) -> Configured:
        """Raises `SwarmError`."""
        return Configured(models=start.models, has_the_role=False, has_the_servers=False)

    def blank_session(self) -> tuple[str, dict[str, str]] | None:
        """Its id and its files, if it is to load one in place of making one."""
        return None

    def use_of(self, call: Update, spec: Spec) -> Use:
        tool = _TOOLS_BY_KIND.get(call.kind or "") or _tool_titled(call.title or "unnamed", spec)
        given = call.raw_input if isinstance(call.raw_input, dict) else {}
        diffs = [one for one in call.blocks if one.type == "diff"]
        named = [*(one.path for one in call.locations or ()), *(one.path for one in diffs)]
        paths = [spec.workdir / one for one in dict.fromkeys(named) if one]
        if tool == "Bash":
            command = given.get("command") or call.title or ""
            return Use(tool, given or {"command": command}, str(command))
        if diffs and not given:
            given = {
                "changes": [
                    {"path": one.path, "old": one.old_text, "new": one.new_text} for one in diffs
                ]
            }
        return Use(tool, given or {"title": call.title}, paths=paths)

    def use_in_hook(self, question: Any, spec: Spec) -> tuple[str | None, Use]:
        """With the id of the call, if the hook knows that. Raises `ValueError`."""
        raise ValueError("it has no hook")

    def answer_to_hook(self, refusal: str | None) -> object:
        return {}

    def output_in(self, update: Update) -> str:
        """What a running call has added to its result."""
        return ""

    def result_of(self, call: Update, output: str) -> ToolResult:
        text = output or text_of(call.blocks)
        if not text and (raw := call.raw_output):
            text = raw if isinstance(raw, str) else json.dumps(raw, ensure_ascii=False)
        return ToolResult(text, call.status == "failed")

    def answer_among(self, messages: list[str], prompts: int) -> list[str]:
        """Of those that came after the last call."""
        return messages

    def is_its_own_remark(self, chunk: Update) -> bool:
        """Whether a piece of a message is the program's, and not the model's."""
        return False


def _tool_titled(title: str, spec: Spec) -> str:
    """Agents spell an MCP tool as `swarm_peer`, `swarm: peer` or `mcp__swarm__peer`."""
    for server in sorted((OWN_MCP_SERVER, *spec.config.mcp_servers), key=len, reverse=True):
        if spelt := re.fullmatch(rf"(?:mcp_+)?{re.escape(server)}[_:./] ?_?([\w.-]+)", title):
            return f"mcp__{server}__{spelt[1]}"
    return title


def text_of(blocks: Sequence[Block]) -> str:
    inner = (one.content or one for one in blocks)
    return "\n".join(one.text for one in inner if one.text)


def as_acp(name: str, server: McpServer) -> dict[str, Any]:
    def pairs(table: Mapping[str, str]) -> list[dict[str, str]]:
        return [{"name": key, "value": value} for key, value in table.items()]

    if server.url:
        return {"type": "http", "name": name, "url": server.url, "headers": pairs(server.headers)}
    return {"name": name, "command": server.command, "args": server.args, "env": pairs(server.env)}
