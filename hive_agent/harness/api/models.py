"""What a model's name stands for in the `api` harness, and what it costs."""

from dataclasses import dataclass

from hive_agent.harness.api.config import ApiConfig, Price

ALIASES = {
    "haiku": "claude-haiku-5-5",
    "sonnet": "claude-sonnet-5-6",
    "opus": "claude-opus-5-6",
    "fable": "claude-fable-5-2",
}
"""The same as Claude Code's, so that one `set-model` means one model on both harnesses."""


@dataclass
class Tokens:
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


def model_id(model: str, config: ApiConfig) -> str:
    return (ALIASES | config.models).get(model, model)


def price_of(model: str, config: ApiConfig) -> Price | None:
    """A price may stand under the id, or under any alias of it."""
    wanted = model_id(model, config)
    same = (price for name, price in config.prices.items() if model_id(name, config) == wanted)
    return config.prices.get(wanted) or next(same, None)


def cost(tokens: Tokens, price: Price) -> float:
    cache_read = 0.1 * price.input if price.cache_read is None else price.cache_read
    cache_write = 1.25 * price.input if price.cache_write is None else price.cache_write
    return (
        tokens.input * price.input
        + tokens.output * price.output
        + tokens.cache_read * cache_read
        + tokens.cache_write * cache_write
    ) / 1e6
