"""Counts the calls that Claude Code makes of a cloud, which do not pass the gateway."""

from typing import Any

from hive_agent.core.metered import Metered
from hive_agent.gateway.apis import messages
from hive_agent.gateway.calls import Call, ModelCalls


class CloudCost:
    def __init__(self, calls: ModelCalls) -> None:
        self._calls = calls
        self._call: Call | None = None

    def hear(self, event: dict[str, Any], meter: Metered) -> None:
        """Claude Code passes on the events of each response that is part of the conversation."""
        if event.get("type") == "message_start":
            self.settle()
            self._call = Call(meter)
        if self._call:
            messages.hear(self._call.usage, event)
            if self._call.usage.has_ended:
                self.settle()

    def settle(self) -> None:
        """Also for a call that was cut off."""
        if call := self._call:
            self._call = None
            self._calls.charge(call)
