"""The days, weeks and months of budgets, in the swarm's time zone."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from enum import StrEnum
from functools import lru_cache

__all__ = ["Period"]


class Period(StrEnum):
    DAY = "day"
    WEEK = "week"
    """From Monday."""
    MONTH = "month"
    TOTAL = "total"

    @property
    def in_words(self) -> str:
        return "in total" if self is Period.TOTAL else f"a {self}"

    def end(self, now: datetime, zone: tzinfo) -> datetime | None:
        """Of the one that is running."""
        today = day_of(now, zone)
        match self:
            case Period.DAY:
                return midnight(today + timedelta(days=1), zone)
            case Period.WEEK:
                return midnight(today + timedelta(days=7 - today.weekday()), zone)
            case Period.MONTH:
                return midnight((today.replace(day=1) + timedelta(days=31)).replace(day=1), zone)
            case Period.TOTAL:
                return None


@lru_cache(maxsize=8)
def zone_named(name: str) -> tzinfo:
    """UTC for a name that this machine does not know, so that a budget still binds."""
    if name == "UTC":
        return UTC
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return UTC


def day_of(moment: datetime, zone: tzinfo = UTC) -> date:
    return moment.astimezone(zone).date()


def midnight(day: date, zone: tzinfo) -> datetime:
    """With which that day begins."""
    return datetime.combine(day, time(), zone).astimezone(UTC)
