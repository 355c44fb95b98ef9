"""Mail that an agent gives itself on time: KV `agent-schedules`, one key per agent.

Only the controller writes, and the agent reads as it does `agent-inference`. How far each schedule
has fired is the agent's to say, in `agent_progress`.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec

from swarm_wire import jetstream
from swarm_wire.codec import Moment, Payload
from swarm_wire.errors import InvalidInput

__all__ = ["BUCKET", "STREAM", "Schedule", "Schedules", "direct_get_subject", "key_subject"]

BUCKET = "agent-schedules"
STREAM = jetstream.bucket_stream(BUCKET)

MAX_SCHEDULES = 64
MAX_TEXT_BYTES = 8192
MAX_EVERY_SECONDS = 366 * 24 * 3600
MAX_COUNTED = 20_000
"""Counting a cron's firings takes a step for each, so it stops here."""


def key_subject(agent: str) -> str:
    return jetstream.key_subject(BUCKET, agent)


def direct_get_subject(agent: str) -> str:
    return jetstream.direct_get_subject(STREAM, key_subject(agent))


class Schedule(Payload, frozen=True):
    """It has one of `at`, `every_seconds` and `cron`. One with none of them never fires."""

    text: str
    created: Moment
    """Nothing fires until after this, and an interval counts from it."""
    at: Moment | None = None
    every_seconds: Annotated[int, msgspec.Meta(ge=1, le=MAX_EVERY_SECONDS)] | None = None
    cron: str | None = None
    tz: str = "UTC"

    def next_after(self, moment: datetime) -> datetime | None:
        """Raises `InvalidInput` for a cron line or a time zone that is none."""
        return next(self._firings(max(moment, self.created)), None)

    def count(self, after: datetime, until: datetime) -> int:
        """The firings later than `after` and no later than `until`."""
        after = max(after, self.created)
        if self.every_seconds:
            return max(self._intervals(until) - self._intervals(after), 0)
        due = takewhile(lambda moment: moment <= until, self._firings(after))
        return sum(1 for _ in islice(due, MAX_COUNTED))

    def _intervals(self, moment: datetime) -> int:
        return (moment - self.created) // timedelta(seconds=self.every_seconds or 1)

    def _firings(self, after: datetime) -> Iterator[datetime]:
        """Of an interval, only the first."""
        if self.every_seconds:
            seconds = self.every_seconds * (self._intervals(after) + 1)
            yield self.created + timedelta(seconds=seconds)
        elif self.cron:
            # In the hour that autumn repeats, the next time on the clock may be in the past.
            yield from (moment for moment in _cron(self.cron, self.tz, after) if moment > after)
        elif self.at and self.at > after:
            yield self.at


class Schedules(Payload, frozen=True):
    schedules: dict[str, Schedule] = msgspec.field(default_factory=dict)
    """By name."""


def time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidInput(
            f"{name[:80]!r} is no time zone", "give one like Europe/Berlin"
        ) from None


def _cron(line: str, tz: str, after: datetime) -> Iterator[datetime]:
    from cronsim import CronSim, CronSimError

    try:
        # A sixth field would also turn off the library's rules for daylight saving.
        if len(line.split()) != 5:
            raise CronSimError("it needs five fields")
        moments = CronSim(line, after.astimezone(time_zone(tz)))
    except CronSimError as error:
        example = "give one like '30 9 * * mon-fri'"
        raise InvalidInput(f"{line[:80]!r} is no cron line ({error})", example) from None
    return (moment.astimezone(UTC) for moment in moments)
