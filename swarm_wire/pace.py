"""How fast an agent has been spending, as a sum in which each charge fades with time."""

import math
from datetime import datetime, timedelta
from typing import Annotated

from msgspec import Meta

from swarm_wire.codec import Moment, Payload

_FADE_SECONDS = 1200
_SHORTEST_SECONDS = 60
"""One call in the first second is no rate."""
_REST = timedelta(hours=1)
"""After so long with no charge, it starts afresh."""


class Pace(Payload, frozen=True):
    since: Moment
    at: Moment
    """Of the last charge."""
    usd: Annotated[float, Meta(ge=0)]

    def usd_an_hour(self, now: datetime) -> float:
        if now - self.at > _REST:
            return 0
        seconds = _FADE_SECONDS * (1 - _faded(now - self.since))
        return 3600 * self.usd * _faded(now - self.at) / max(seconds, _SHORTEST_SECONDS)


def with_charge(pace: Pace | None, at: datetime, usd: float) -> Pace:
    if pace is None or abs(at - pace.at) > _REST:
        return Pace(at, at, usd)
    return Pace(pace.since, at, round(pace.usd * _faded(at - pace.at) + usd, 9))


def _faded(age: timedelta) -> float:
    return math.exp(-max(age.total_seconds(), 0) / _FADE_SECONDS)
