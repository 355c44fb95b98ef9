"""What agents have spent. Every figure is a sum of what they keep in `agent-progress`."""

from collections import defaultdict
from collections.abc import Container, Hashable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import TypeVar

from swarm_controller.store import whole_swarm
from swarm_controller.store.progress import now, read
from swarm_wire.agent_progress import KEPT_DAYS, KEPT_HOURS, Progress, hour_of
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.errors import InvalidInput
from swarm_wire.periods import day_of, midnight, zone_named

_CHARTED_DAYS = (7, 30)
_MAX_NAMED = 5
_MAX_USD = 1e12
"""An agent can store any number, and a sum that is infinite would hide the others' spend."""

When = TypeVar("When", bound=Hashable)


@dataclass(frozen=True)
class Spend:
    agent: str
    day: date
    model: str
    usd: float


@dataclass(frozen=True)
class HourlySpend:
    hour: datetime
    agent: str | None
    """None for all but the five that have spent most."""
    usd: float


@dataclass(frozen=True)
class DailySpend:
    day: date
    model: str | None
    """None for all but the five that have cost most in 7 days, and the five in 30."""
    usd: float


async def read_spend(link: Link, agents: list[str], days: int) -> list[Spend]:
    if not 1 <= days <= KEPT_DAYS:
        raise InvalidInput(f"days must be from 1 to {KEPT_DAYS}, which is all that is kept")
    today = day_of(await now(link), zone_named(await whole_swarm.timezone(link)))
    progress = await fan_out(lambda agent: read(link, agent), agents)
    return [
        Spend(agent, day, model, usd)
        for agent, one in zip(agents, progress, strict=True)
        for day, models in sorted(one.spend.items())
        if (today - day).days < days
        for model, usd in sorted(models.items())
    ]


class SwarmSpend:
    """The whole swarm's, for a live view. It is summed once for however many viewers."""

    def __init__(self) -> None:
        self.changes = 0
        self.timezone = "UTC"
        self._by_agent: dict[str, Progress] = {}
        self._summed_for: tuple[int, datetime, date] | None = None
        self._sums: tuple[list[HourlySpend], list[DailySpend]] = [], []

    def put(self, agent: str, progress: Progress) -> None:
        spend = Progress(spend=progress.spend, hours=progress.hours)
        if spend != self._by_agent.get(agent, Progress()):
            self._by_agent[agent] = spend
            self.changes += 1

    def set_timezone(self, timezone: str) -> None:
        self.changes += timezone != self.timezone
        self.timezone = timezone

    def today(self, now: datetime) -> date:
        return day_of(now, zone_named(self.timezone))

    def forget(self, agent: str) -> None:
        if self._by_agent.pop(agent, None):
            self.changes += 1

    def sums(self, now: datetime) -> tuple[list[HourlySpend], list[DailySpend]]:
        """By hour and agent for a day, and by day and model for 30."""
        hour, today = hour_of(now), self.today(now)
        if self._summed_for != (self.changes, hour, today):
            self._summed_for = self.changes, hour, today
            self._sums = self._by_hour(hour, today), self._by_day(today)
        return self._sums

    def _by_hour(self, this_hour: datetime, today: date) -> list[HourlySpend]:
        hours = [this_hour - timedelta(hours=back) for back in range(KEPT_HOURS)]
        first = max(hour_of(midnight(today, zone_named(self.timezone))), hours[-1])
        amounts: dict[tuple[datetime, str], float] = {}
        for agent, progress in self._by_agent.items():
            own = {hour: sum(progress.hours.get(hour, {}).values()) for hour in hours}
            # What an older agent has spent today has no hour, and must still be in the total.
            placed = sum(usd for hour, usd in own.items() if hour >= first)
            own[first] += max(round(progress.spent_on(today) - placed, 9), 0)
            amounts |= {(hour, agent): usd for hour, usd in own.items() if 0 < usd < _MAX_USD}
        return [HourlySpend(*one) for one in _naming(_biggest(amounts, hours), amounts)]

    def _by_day(self, today: date) -> list[DailySpend]:
        days = [today - timedelta(days=back) for back in range(max(_CHARTED_DAYS))]
        amounts = defaultdict[tuple[date, str], float](float)
        for progress in self._by_agent.values():
            for day in days:
                for model, usd in progress.spend.get(day, {}).items():
                    if 0 < usd < _MAX_USD:
                        amounts[day, model] += usd
        named = [name for span in _CHARTED_DAYS for name in _biggest(amounts, days[:span])]
        return [DailySpend(*one) for one in _naming(named, amounts)]


def _biggest(amounts: Mapping[tuple[When, str], float], within: list[When]) -> list[str]:
    totals, counted = defaultdict[str, float](float), set(within)
    for (when, name), usd in amounts.items():
        if when in counted:
            totals[name] += usd
    return sorted(totals, key=totals.__getitem__)[-_MAX_NAMED:]


def _naming(
    named: Container[str], amounts: Mapping[tuple[When, str], float]
) -> list[tuple[When, str | None, float]]:
    """All other names are summed as None."""
    sums = defaultdict[tuple[When, str | None], float](float)
    for (when, name), usd in sorted(amounts.items()):
        sums[when, name if name in named else None] += usd
    return [(when, name, round(usd, 9)) for (when, name), usd in sums.items()]
