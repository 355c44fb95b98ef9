"""What a model's name stands for in the `api` harness, and what it costs."""

from hive_agent.harness.api.config import ApiConfig
from swarm_host.config.run_keys import Price

ALIASES = {
    "haiku": "claude-haiku-5-5",
    "sonnet": "claude-sonnet-5-6",
    "opus": "claude-opus-5-6",
    "fable": "claude-fable-5-2",
}
"""The same as Claude Code's, so that one `set-model` means one model on both harnesses."""


def model_id(model: str, config: ApiConfig) -> str:
    return (ALIASES | config.models).get(model, model)


def price_of(model: str, config: ApiConfig) -> Price | None:
    """A price may stand under the id, or under any alias of it."""
    wanted = model_id(model, config)
    same = (price for name, price in config.prices.items() if model_id(name, config) == wanted)
    return config.prices.get(wanted) or next(same, None)
