"""What the rest of the product needs to know of the `claude` harness."""

from importlib.util import find_spec
from pathlib import Path

from swarm_host.config.harness_kind import ON_A_HIVE, Credentials, HarnessKind
from swarm_host.config.run_keys import RunKeys
from swarm_host.layout import SwarmDir


class Claude(HarnessKind):
    name = "claude"
    title = "Claude Code"
    keys = (
        *ON_A_HIVE,
        *("prompt", "subagent_models", "tools", "deny", "ask_permission", "mcp_servers"),
        *("setting_sources", "claude_path", "keep_warm_seconds"),
    )
    credentials = Credentials(as_claude_code=True)
    usual_memory_mb = 400

    def programs(self, config: RunKeys, swarm: SwarmDir) -> dict[str, str]:
        return {"claude_path": str(claude_binary(config, swarm)), **config.mcp_programs}

    def keep_warm_seconds(self, config: RunKeys) -> float:
        return config.keep_warm_seconds


def claude_binary(config: RunKeys, swarm: SwarmDir) -> Path:
    """Never one found on PATH: its version is unknown, and so is whose account it would spend."""
    if config.claude_path:
        return swarm.resolve(config.claude_path)
    sdk = find_spec("claude_agent_sdk")  # Importing it would take a second.
    return Path((sdk and sdk.origin) or "claude_agent_sdk/_").with_name("_bundled") / "claude"


KIND = Claude()
