"""What one turn, or one answer to an ask, costs."""

from dataclasses import dataclass

from hive_agent.state.header import HeaderPublisher
from hive_agent.state.holds import Holds
from hive_agent.state.progress import ProgressKeeper
from hive_agent.state.settings import LiveSettings


@dataclass
class Meter:
    """Is the harness's `Metered`."""

    settings: LiveSettings
    holds: Holds
    progress: ProgressKeeper
    header: HeaderPublisher
    usd: float = 0.0

    @property
    def has_budget(self) -> bool:
        return self.settings.control.budget_usd is not None

    @property
    def must_halt(self) -> bool:
        return self.holds.hold is not None

    def charge(self, model: str, usd: float) -> None:
        self.usd = round(self.usd + usd, 9)
        self.progress.spend(model, usd)

    def warn_of_budget(self, why: str | None) -> None:
        self.header.warn_of_budget(why)
