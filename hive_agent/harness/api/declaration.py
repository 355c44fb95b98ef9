"""What the rest of the product needs to know of the `api` harness."""

from hive_agent.harness.api.config import ApiConfig, api_config
from hive_agent.harness.api.models import price_of
from swarm_host.config.harness_kind import ON_A_HIVE, Credentials, HarnessKind, Promise
from swarm_host.config.run_keys import Price, RunKeys
from swarm_host.layout import SwarmDir


class Api(HarnessKind):
    name = "api"
    title = "the api harness"
    keys = (*ON_A_HIVE, "prompt", "subagent_models", "api")
    table = ApiConfig
    credentials = Credentials(
        any_of=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL")
    )
    own_tools = ("exec", "idle", "report_done")
    reports = True
    lacks = {
        Promise.PERMISSIONS: "It has no `tools`. `api.exec` gives it a shell, or none.",
        Promise.ATTACH: "It has no terminal. Use `chat`.",
    }

    def unused_keys(self, config: RunKeys) -> list[str]:
        of_exec = (f"api.{key}" for key in api_config(config).given() if key.startswith("exec_"))
        return [] if self.starts_programs(config) else list(of_exec)

    def programs(self, config: RunKeys, swarm: SwarmDir) -> dict[str, str]:
        prefix = api_config(config).exec_prefix
        return {"api.exec_prefix": prefix[0]} if prefix else {}

    def starts_programs(self, config: RunKeys) -> bool:
        return bool(api_config(config).exec or api_config(config).observe)

    def price_of(self, config: RunKeys, model: str) -> Price | None:
        return price_of(model, api_config(config)) or super().price_of(config, model)

    def idle_seconds(self, config: RunKeys) -> float | None:
        return api_config(config).idle_seconds


KIND = Api()
