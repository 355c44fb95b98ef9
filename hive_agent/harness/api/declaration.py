"""What the rest of the product needs to know of the `api` harness."""

from hive_agent.harness.api.config import ApiConfig, api_config
from hive_agent.harness.api.models import model_id, price_of
from swarm_host.config.harness_kind import ON_A_HIVE, Credentials, HarnessKind
from swarm_host.config.run_keys import RunKeys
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

    def unused_keys(self, config: RunKeys) -> list[str]:
        api = api_config(config)
        runs_commands = api.exec or api.observe
        return [
            f"api.{key}" for key in api.given() if key.startswith("exec_") and not runs_commands
        ]

    def programs(self, config: RunKeys, swarm: SwarmDir) -> dict[str, str]:
        prefix = api_config(config).exec_prefix
        return {"api.exec_prefix": prefix[0]} if prefix else {}

    def why_cost_is_unknown(self, config: RunKeys, model: str) -> str | None:
        api = api_config(config)
        return (
            None if price_of(model, api) else f"api.prices has no price for {model_id(model, api)}"
        )

    def idle_seconds(self, config: RunKeys) -> float | None:
        return api_config(config).idle_seconds


KIND = Api()
