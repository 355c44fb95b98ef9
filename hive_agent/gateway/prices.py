"""What a call costs, in US dollars. Importing this takes most of a second."""

import re

import genai_prices
from genai_prices.data_snapshot import get_snapshot

from hive_agent.gateway.usage import Usage
from swarm_host.config.run_keys import Price

# A cloud or a proxy puts its own words around the model's name.
_CLAUDE = re.compile(r"claude-[a-z0-9-]+?(?=-v\d|[^a-z0-9-]|$)")
_OTHERS = {
    "openai": re.compile(r"(?:^|/)((?:gpt-(?!oss)|chatgpt-|codex-|o\d)[a-z0-9.-]*)$"),
    "google": re.compile(r"(?:^|/)(gemini-[a-z0-9.-]+)$"),
}
"""By genai-prices' name for their maker. Models with open weights have no one price."""
_MAX_NAME_CHARS = 256

get_snapshot()  # Now, in the thread that imports this, and not in the first call.


def at(price: Price, usage: Usage) -> float:
    cache_read = 0.1 * price.input if price.cache_read is None else price.cache_read
    cache_write = 1.25 * price.input if price.cache_write is None else price.cache_write
    return (
        usage.input * price.input
        + usage.output * price.output
        + usage.cache_read * cache_read
        + usage.cache_write * cache_write
    ) / 1e6


def at_list_price(model: str, usage: Usage) -> float | None:
    """None for a model that genai-prices does not have."""
    if not (listed := _as_listed(model[:_MAX_NAME_CHARS].lower())):
        return None
    try:
        usd = _calculate(*listed, usage, usage.cache_write)
        if long_lived := min(usage.cache_write_12h, usage.cache_write):
            # genai-prices has only the usual write, which adds a quarter to the price of input.
            # One for 12 hours adds four quarters.
            usd += 3 * (usd - _calculate(*listed, usage, usage.cache_write - long_lived))
    except LookupError:
        return None
    return usd


def _as_listed(model: str) -> tuple[str, str] | None:
    """Its maker and its name."""
    if named := _CLAUDE.search(model.replace(".", "-")):
        return "anthropic", named[0]
    found = ((maker, pattern.search(model)) for maker, pattern in _OTHERS.items())
    return next(((maker, named[1]) for maker, named in found if named), None)


def _calculate(maker: str, model: str, usage: Usage, cache_write: int) -> float:
    counts = genai_prices.Usage(
        input_tokens=usage.prompt,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=cache_write,
        cache_write_1h_tokens=min(usage.cache_write_1h, cache_write),
        web_searches=usage.web_searches,
    )
    found = genai_prices.calc_price(counts, model, provider_id=maker, price_context=usage.variant)
    return float(found.total_price)
