"""What one turn, or one answer to an ask, costs."""

import secrets
import time
from dataclasses import dataclass, field
from typing import Any

from hive_agent.core.task_at_hand import TaskAtHand
from hive_agent.state.header import HeaderPublisher
from hive_agent.state.holds import Holds
from hive_agent.state.progress import ProgressKeeper
from hive_agent.state.turn_log import TurnLog
from swarm_wire.agent_inference import Effective
from swarm_wire.agent_turns import TurnRecord, TurnResult
from swarm_wire.client.link import Link


@dataclass
class Meter:
    """Is a `Metered`."""

    link: Link
    holds: Holds
    progress: ProgressKeeper
    header: HeaderPublisher
    turn_log: TurnLog
    task: TaskAtHand | None = None
    usd: float = 0.0
    was_halted: bool = False
    _prompt_tokens: int = 0
    _cached_tokens: int = 0
    _is_priced: bool = True
    _began: float = field(default_factory=time.monotonic)

    @property
    def why_it_must_halt(self) -> str | None:
        if hold := self.holds.hold:
            return f"the agent is {hold.state}, since {hold.reason}"
        return self.task.why_it_must_halt if self.task else None

    @property
    def must_halt(self) -> bool:
        return self.why_it_must_halt is not None

    async def draw(self) -> None:
        await self.holds.allowances.draw(lambda: self.must_halt)

    def charge(self, model: str, usd: float) -> None:
        self.usd = round(self.usd + usd, 9)
        self.progress.spend(model, usd)
        if self.task:
            self.task.charge(usd)

    def count(self, prompt_tokens: int, cached_tokens: int, *, is_priced: bool) -> None:
        self._prompt_tokens += prompt_tokens
        self._cached_tokens += cached_tokens
        self._is_priced &= is_priced

    def warn_of_budget(self, why: str) -> None:
        self.header.warn_of_budget(why)

    def record(self, result: TurnResult, on: Effective | None, **facts: Any) -> None:
        """At the end. `facts` are more fields of `TurnRecord`."""
        if result is TurnResult.ASIDE and not self.usd:
            return
        if on:
            facts |= {"model": on.model, "effort": on.effort}
        if self.task:
            facts |= {"task": self.task.id, "is_review": self.task.is_review}
        self.turn_log.add(
            TurnRecord(
                secrets.token_hex(6),
                self.link.now(),
                round(time.monotonic() - self._began, 3),
                result,
                usd=self.usd,
                is_priced=self._is_priced,
                prompt_tokens=self._prompt_tokens,
                cached_tokens=self._cached_tokens,
                **facts,
            )
        )
