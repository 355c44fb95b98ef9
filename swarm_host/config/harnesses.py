"""The registry of harnesses. Each folder has a `declaration.py` and a `harness.py`."""

from importlib import import_module

from swarm_host.config.harness_kind import HarnessKind

FOLDERS = {
    "claude": "hive_agent.harness.claude",
    "codex": "hive_agent.harness.codex",
    "gemini": "hive_agent.harness.gemini",
    "opencode": "hive_agent.harness.opencode",
    "acp": "hive_agent.harness.acp",
    "command": "hive_agent.harness.command",
    "api": "hive_agent.harness.api",
    "mcp": "hive_agent.harness.mcp",
}

HARNESSES: dict[str, HarnessKind] = {
    name: import_module(f"{folder}.declaration").KIND for name, folder in FOLDERS.items()
}
DEFAULT = HARNESSES["claude"]
SELECTABLE = tuple(name for name, kind in HARNESSES.items() if kind.selectable)
