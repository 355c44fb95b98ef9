"""What the rest of the product needs to know of the `acp` harness, and of any preset of it."""

from collections.abc import Mapping

from swarm_host.config.harness_kind import ON_A_HIVE, Credentials, HarnessKind, Promise
from swarm_host.config.providers import PROVIDERS
from swarm_host.config.run_keys import RunKeys
from swarm_host.layout import SwarmDir

ITS_OWN_DEFAULT = "default"
"""Stands for the model that the program chooses."""

NO_TERMINAL = {Promise.ATTACH: "ACP cannot hand a session to a terminal. Use `chat`."}


class AcpKind(HarnessKind):
    keys: tuple[str, ...] = (
        *ON_A_HIVE,
        *("prompt", "subagent_models", "tools", "deny", "ask_permission", "mcp_servers"),
        *("keep_warm_seconds", "command"),
    )
    default_model = ITS_OWN_DEFAULT
    usual_memory_mb = 600
    usual_command: tuple[str, ...] = ()
    """The key `command` takes its place."""

    def command(self, config: RunKeys) -> list[str]:
        return list(config.command or self.usual_command)

    def check(self, config: RunKeys) -> None:
        if not "".join(self.command(config)[:1]).strip():
            raise ValueError(f"the {self.name} harness needs a command")

    def programs(self, config: RunKeys, swarm: SwarmDir) -> dict[str, str]:
        return {"command": self.command(config)[0], **config.mcp_programs}

    def keep_warm_seconds(self, config: RunKeys) -> float:
        return config.keep_warm_seconds


class Acp(AcpKind):
    name = "acp"
    title = "an ACP agent"
    credentials = Credentials(passed_on=(), providers=PROVIDERS)
    needs_a_key = False
    lacks: Mapping[Promise, str] = {
        Promise.MODEL: "Only if the agent offers those choices. If not, a set model parks it.",
        Promise.STEERING: "Only if the agent has `_session/steering`.",
        Promise.PERMISSIONS: "Only the calls that the agent asks about are judged.",
        Promise.ASKS: "The answer comes from a fresh conversation.",
        Promise.RESTART: "Only if the agent can load or resume a session.",
        Promise.MOVE: "Its files are not known.",
        Promise.WORKDIR: "Its settings files are not known.",
        **NO_TERMINAL,
    }


KIND = Acp()
