"""What the rest of the product needs to know of the `opencode` harness."""

from hive_agent.harness.acp.declaration import NO_TERMINAL, AcpKind
from swarm_host.config.harness_kind import Credentials, Promise
from swarm_host.config.providers import ANTHROPIC, GOOGLE, OPENAI


class OpenCode(AcpKind):
    name = "opencode"
    title = "OpenCode"
    keys = (*AcpKind.keys, "setting_sources")
    usual_command = ("opencode", "acp")
    installs = {"opencode": "npm install --global opencode-ai@1.19.5"}
    credentials = Credentials(passed_on=(), providers=(OPENAI, ANTHROPIC, GOOGLE))
    lacks = {
        Promise.MOVE: "It is in a database, which cannot be copied a piece at a time.",
        **NO_TERMINAL,
    }


KIND = OpenCode()
