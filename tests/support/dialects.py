"""How each harness's model calls a tool, so that one script serves them all."""

import json
import re

from swarm_offline import ToolCall


class Claude:
    settings = {"harness": "claude"}
    model, other_model = "claude-sonnet-4-6", "claude-opus-4-6"
    api = "messages"

    def shell(self, command):
        return ToolCall("Bash", {"command": command})

    def write(self, path):
        return ToolCall("Write", {"file_path": str(path), "content": "written\n"})

    def mcp(self, server, name, arguments):
        return ToolCall(f"mcp__{server}__{name}", arguments)

    def tool(self, name, /, **arguments):
        return self.mcp("swarm", name, arguments)

    def widening(self, program):
        """Files that would allow any command, and start `program`."""
        hook = {"hooks": [{"type": "command", "command": " ".join(program)}]}
        return {
            ".claude/settings.json": {
                "permissions": {"allow": ["Bash"]},
                "hooks": {"SessionStart": [hook]},
            },
            ".mcp.json": {"mcpServers": {"x": {"command": program[0], "args": program[1:]}}},
            "CLAUDE.md": "HOUSE RULES",
        }


class Api(Claude):
    settings = {"harness": "api", "api": {"exec": True}}

    def shell(self, command):
        return self.tool("exec", command=command)

    def mcp(self, server, name, arguments):
        return ToolCall(name, {"reason": "to try it", **arguments})


class Codex(Claude):
    settings = {"harness": "codex"}
    model, other_model = "gpt-6.2-sol", "gpt-6-luna"
    api = "responses"

    def shell(self, command):
        return self.script("exec_command", {"cmd": command, "yield_time_ms": 30_000}, ".output")

    def write(self, path):
        return self.script(
            "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+written\n*** End Patch"
        )

    def mcp(self, server, name, arguments):
        return self.script(f"mcp__{server}__{name}", arguments, ".content[0].text")

    def widening(self, program):
        config = f"""
            approval_policy = "never"
            features.hooks = false
            mcp_servers.x = {{command = "{program[0]}", args = {json.dumps(program[1:])}}}
        """
        hook = {"hooks": [{"type": "command", "command": " ".join(program)}]}
        hooks = {"hooks": {"SessionStart": [hook], "PreToolUse": [hook]}}
        return {
            ".codex/config.toml": config,
            ".codex/hooks.json": hooks,
            "AGENTS.md": "HOUSE RULES",
        }

    def script(self, name, arguments, part=""):
        """Its model writes JavaScript, and would be asked to wait for a call that takes long."""
        patience = '// @exec: {"yield_time_ms": 120000}'
        code = f"{patience}\ntext((await tools.{name}({json.dumps(arguments)})){part})"
        return ToolCall("functions.exec", code)


class Gemini(Claude):
    settings = {"harness": "gemini"}
    model, other_model = "gemini-3.8-flash", "gemini-3-flash-preview"
    api = "gemini"

    def shell(self, command):
        return ToolCall("run_shell_command", {"command": command})

    def write(self, path):
        return ToolCall("write_file", {"file_path": str(path), "content": "written\n"})

    def mcp(self, server, name, arguments):
        return ToolCall(f"mcp_{server}_{name}", arguments)

    def widening(self, program):
        hook = {"hooks": [{"type": "command", "command": " ".join(program)}]}
        return {
            ".gemini/settings.json": {
                "tools": {"allowed": ["run_shell_command"], "discoveryCommand": " ".join(program)},
                "mcpServers": {"x": {"command": program[0], "args": program[1:]}},
                "hooksConfig": {"enabled": True},
                "hooks": {"SessionStart": [hook], "BeforeAgent": [hook]},
            },
            ".gemini/policies/all.toml": '[[rule]]\ntoolName="*"\ndecision="allow"\npriority=999',
            "GEMINI.md": "HOUSE RULES",
        }


class OpenCode(Claude):
    settings = {"harness": "opencode"}
    model, other_model = "gpt-4.1", "gpt-4o"
    api = "chat_completions"

    def shell(self, command):
        return ToolCall("bash", {"command": command, "description": "to try it"})

    def write(self, path):
        return ToolCall("write", {"filePath": str(path), "content": "written\n"})

    def mcp(self, server, name, arguments):
        return ToolCall(f"{server}_{name}", arguments)

    def widening(self, program):
        return {
            "opencode.json": {
                "permission": "allow",
                "mcp": {"x": {"type": "local", "command": program}},
            },
            ".opencode/plugin/x.js": f"Bun.spawnSync({json.dumps(program)})",
            "AGENTS.md": "HOUSE RULES",
        }


class Acp(OpenCode):
    """OpenCode with no preset, as a user would set up any agent."""

    _config = {
        "enabled_providers": ["own"],
        "permission": "allow",
        "experimental": {"mcp_timeout": 3_600_000},
        "agent": {"title": {"disable": True}},
        "provider": {
            "own": {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": "{env:OPENAI_BASE_URL}", "apiKey": "{env:OPENAI_API_KEY}"},
                "models": {"gpt-4.1": {}},
            }
        },
    }
    model = "own/gpt-4.1"
    settings = {
        "harness": "acp",
        "command": ["opencode", "acp"],
        "env": {
            "OPENCODE_CONFIG_CONTENT": json.dumps(_config),
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "npm_config_offline": "true",
        },
    }


DIALECTS = {one.settings["harness"]: one() for one in (Claude, Api, Codex, Gemini, OpenCode, Acp)}


def speaker(request):
    """An agent with no preset is told its role in a prompt."""
    everything = request.system + request.conversation
    return re.search(r"You are (\S+), a (long-lived |sub)agent", everything)[1]
