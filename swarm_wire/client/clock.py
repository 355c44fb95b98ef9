"""The broker's time, by which budgets, schedules and deadlines go on every machine."""

import time
from datetime import UTC, datetime, timedelta

# It is never set, and goes on while the machine sleeps. Elsewhere than Linux the second does too.
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_JUMP = timedelta(seconds=30)


class BrokerClock:
    """Counts on from the broker's last word, so a jump of this machine's clock changes nothing."""

    def __init__(self) -> None:
        self._origin: datetime | None = None
        """The broker's time when the steady clock showed 0."""
        self._unconfirmed: datetime | None = None

    def now(self) -> datetime:
        """Until the broker has spoken, this machine's time."""
        return self._origin + _elapsed() if self._origin else datetime.now(UTC)

    @property
    def skew_seconds(self) -> int:
        """How far this machine's clock is ahead of the broker's."""
        return int((datetime.now(UTC) - self.now()).total_seconds())

    def set(self, broker_time: datetime) -> None:
        self._origin, self._unconfirmed = broker_time - _elapsed(), None

    def adjust(self, broker_time: datetime) -> None:
        """As `set`, but it follows a jump only once two readings in a row have shown it."""
        origin = broker_time - _elapsed()
        believed = [one for one in (self._origin, self._unconfirmed) if one]
        if not believed or any(abs(origin - one) < _JUMP for one in believed):
            self.set(broker_time)
        else:
            self._unconfirmed = origin


def _elapsed() -> timedelta:
    return timedelta(seconds=time.clock_gettime(_STEADY))
