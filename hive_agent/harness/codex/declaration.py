"""What the rest of the product needs to know of the `codex` harness."""

from hive_agent.harness.acp.declaration import NO_TERMINAL, AcpKind
from swarm_host.config.harness_kind import Credentials
from swarm_host.config.providers import OPENAI


class Codex(AcpKind):
    name = "codex"
    title = "Codex"
    usual_command = ("codex-acp",)
    installs = {"codex-acp": "npm install --global @agentclientprotocol/codex-acp@2.13.0"}
    credentials = Credentials(passed_on=(), providers=(OPENAI,))
    lacks = NO_TERMINAL


KIND = Codex()
