"""What a call costs, in US dollars. Importing this takes most of a second."""

import re

import genai_prices
from genai_prices.data_snapshot import get_snapshot

from hive_agent.gateway.usage import Usage
from swarm_host.config.run_keys import Price

# A cloud or a proxy puts its own words around the model's name.
_CLAUDE = re.compile(r"claude-[a-z0-9-]+?(?=-v\d|[^a-z0-9-]|$)")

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
    if not (named := _CLAUDE.search(model.lower().replace(".", "-"))):
        return None
    counts = genai_prices.Usage(
        input_tokens=usage.prompt,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        cache_write_1h_tokens=min(usage.cache_write_1h, usage.cache_write),
        web_searches=usage.web_searches,
    )
    try:
        found = genai_prices.calc_price(
            counts, named[0], provider_id="anthropic", price_context=usage.variant
        )
    except LookupError:
        return None
    return float(found.total_price)
