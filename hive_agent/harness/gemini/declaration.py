"""What the rest of the product needs to know of the `gemini` harness."""

from hive_agent.harness.acp.declaration import NO_TERMINAL, AcpKind
from swarm_host.config.harness_kind import Credentials, Promise
from swarm_host.config.providers import GOOGLE


class Gemini(AcpKind):
    name = "gemini"
    title = "Gemini CLI"
    usual_command = ("gemini", "--acp")
    installs = {"gemini": "npm install --global @google/gemini-cli@0.72.0"}
    credentials = Credentials(passed_on=(), providers=(GOOGLE,))
    lacks = {
        Promise.STEERING: "A second prompt would cancel the first. The mail takes the next turn.",
        Promise.TRANSCRIPT: "Only as it reports them: few arguments, and no file that it reads.",
        **NO_TERMINAL,
    }


KIND = Gemini()
