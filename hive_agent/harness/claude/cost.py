"""Turns Claude Code's running totals into charges, each counted once."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import anyio
import claude_agent_sdk as sdk

from hive_agent.harness.claude.cost_totals import CostTotals
from hive_agent.harness.protocol import Metered

_READ_SECONDS = 10


class ClaudeCost:
    def __init__(self, client: sdk.ClaudeSDKClient) -> None:
        self._client = client
        self._totals = CostTotals({})
        self._subscription = False

    async def start(self) -> bool:
        """Reads what the session had cost before this process. Returns whether it was told."""
        usage = await self._ask()
        self._totals = CostTotals(_by_model(usage or {}))
        return usage is not None

    async def charge_so_far(self, meter: Metered, *, last_chance: bool = False) -> None:
        # On a subscription each reading also asks a server for the plan's limits.
        if self._subscription and not (meter.has_budget or last_chance):
            return
        if (usage := await self._ask()) is None:
            meter.warn_of_budget(
                "Claude Code did not tell its cost in mid-turn, so its budget may bind late"
            )
            return
        guessed = [model for model, one in usage.items() if one.get("costBasis") == "unknown"]
        meter.warn_of_budget(
            f"Claude Code only guesses the price of {guessed[-1]}" if guessed else None
        )
        self._charge(_by_model(usage), meter)

    def charge_result(self, result: sdk.ResultMessage, model: str, meter: Metered) -> None:
        if result.model_usage:
            self._charge(_by_model(result.model_usage), meter)
        elif result.total_cost_usd:
            self._charge({model: result.total_cost_usd}, meter)

    def _charge(self, totals: Mapping[str, float], meter: Metered) -> None:
        for model, usd in self._totals.advance(totals).items():
            meter.charge(model, usd)

    async def _ask(self) -> dict[str, Any] | None:
        """The SDK has no method for this request yet. It is pinned, and tests cover the call."""
        request = {"subtype": "get_usage", "skip_behaviors": True}
        with anyio.move_on_after(_READ_SECONDS), suppress(Exception):
            reply = await self._client._query._send_control_request(request)  # type: ignore[union-attr]
            self._subscription = bool(reply.get("rate_limits_available"))
            return dict(reply["session"]["model_usage"])
        return None


def _by_model(usage: Mapping[str, Any]) -> dict[str, float]:
    return {model: float(one.get("costUSD") or 0) for model, one in usage.items()}
