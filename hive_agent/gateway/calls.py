"""Admits an agent's calls of a model, and charges each. Every cost is counted here."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

import anyio

from hive_agent.core.imports import import_in_a_thread
from hive_agent.core.metered import Metered
from hive_agent.gateway.usage import Usage
from swarm_host.config.schema import RunConfig

MAX_IN_FLIGHT = 16
"""So many calls at most can pass a budget. Further ones wait."""


class CallRefused(Exception):
    """The agent is paused, or over its budget."""


@dataclass(frozen=True)
class CallReport:
    """How one call went, for a harness whose program does not say."""

    status: int
    """200, or the HTTP status that stands for its error."""
    error: str | None
    """None if it succeeded."""
    retry_after: float | None
    """In seconds."""
    model: str | None
    """As the response names it, or else the request."""
    code: str
    """The provider's own for the error, if it gave one."""


@dataclass
class Call:
    meter: Metered
    model: str | None = None
    """The one that was asked for, if that is known for certain."""
    likely_model: str | None = None
    request_bytes: int = 0
    """Of a request that has been sent whole, and has not been refused."""
    usage: Usage = field(default_factory=Usage)
    charged: float = 0
    charged_for: Usage | None = None


class ModelCalls:
    def __init__(self, config: RunConfig) -> None:
        self._config = config
        self._slots = anyio.Semaphore(MAX_IN_FLIGHT, fast_acquire=True)
        self._last_prompt = 0

    @asynccontextmanager
    async def admitted(self, call: Call) -> AsyncIterator[None]:
        """Raises `CallRefused`. However the block ends, the call is charged."""
        await self.load_prices()
        async with self._slots:
            await call.meter.draw()
            if why := call.meter.why_it_must_halt:
                call.meter.was_halted = True
                raise CallRefused(why)
            try:
                yield
            except anyio.get_cancelled_exc_class():
                # The provider is at work on it.
                call.usage.has_begun |= call.request_bytes > 0 and not call.usage.failure
                raise
            finally:
                self.charge(call)

    async def load_prices(self) -> None:
        await import_in_a_thread("hive_agent.gateway.prices")

    def charge(self, call: Call) -> None:
        """What it has used since it was last charged."""
        usage = call.usage
        if not usage.has_begun or usage == call.charged_for:
            return
        # An endpoint that ends a response with no count may well have no cache.
        usage.estimate(call.request_bytes, 0 if usage.has_ended else self._last_prompt)
        self._last_prompt = usage.prompt
        counted = call.charged_for or Usage()
        call.charged_for = replace(usage, variant=dict(usage.variant))
        names = list(filter(None, (call.model, usage.model, call.likely_model))) or ["unknown"]
        model, usd = self._price(names, usage)
        tokens = usage.prompt - counted.prompt, usage.cache_read - counted.cache_read
        call.meter.count(*tokens, is_priced=usd is not None)
        if usd is None:
            call.meter.warn_of_budget(f"a call of {model} was not counted, since it has no price")
            return
        if usage.has_ended and not usage.is_reported:
            why = f"the cost of {model} is estimated, since the endpoint counts no tokens"
            call.meter.warn_of_budget(why)
        if usage.uncounted:
            call.meter.warn_of_budget(f"the cost of {usage.uncounted} was not counted")
        if usd > call.charged:
            call.meter.charge(model, usd - call.charged)
            call.charged = usd

    def _price(self, names: list[str], usage: Usage) -> tuple[str, float | None]:
        from hive_agent.gateway import prices

        for name in names:
            if price := self._config.kind.price_of(self._config, name):
                return name, prices.at(price, usage)
        for name in names:
            if (usd := prices.at_list_price(name, usage)) is not None:
                return name, usd
        return names[0], None
