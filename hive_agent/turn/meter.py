"""What one turn, or one answer to an ask, costs."""

from dataclasses import dataclass

from hive_agent.core.task_at_hand import TaskAtHand
from hive_agent.state.header import HeaderPublisher
from hive_agent.state.holds import Holds
from hive_agent.state.progress import ProgressKeeper


@dataclass
class Meter:
    """Is a `Metered`."""

    holds: Holds
    progress: ProgressKeeper
    header: HeaderPublisher
    task: TaskAtHand | None = None
    usd: float = 0.0
    was_halted: bool = False

    @property
    def why_it_must_halt(self) -> str | None:
        if hold := self.holds.hold:
            return f"the agent is {hold.state}, since {hold.reason}"
        return self.task.why_it_must_halt if self.task else None

    @property
    def must_halt(self) -> bool:
        return self.why_it_must_halt is not None

    def charge(self, model: str, usd: float) -> None:
        self.usd = round(self.usd + usd, 9)
        self.progress.spend(model, usd)
        if self.task:
            self.task.charge(usd)

    def warn_of_budget(self, why: str) -> None:
        self.header.warn_of_budget(why)
