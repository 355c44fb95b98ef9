"""What one receiver has yet to get, and how it has been doing. It does no I/O."""

from datetime import datetime, timedelta

import msgspec

from swarm_controller.notify.notification import Notification
from swarm_wire.codec import Moment

MAX_WAITING = 500
MAX_AGE = timedelta(days=3)

_TRIES_BEFORE_THE_NEXT = 3


class Backlog(msgspec.Struct):
    waiting: list[Notification] = []
    failures: int = 0
    """In a row."""
    failing_since: Moment | None = None
    error: str | None = None
    dropped: int = 0
    """Since it last had nothing left to get."""

    def add(self, notification: Notification) -> None:
        self.waiting.append(notification)
        self._keep(self.waiting[-MAX_WAITING:])

    def expire(self, now: datetime) -> None:
        self._keep([one for one in self.waiting if now - one.at < MAX_AGE])

    def next(self) -> Notification:
        """The oldest, unless that keeps failing: the receiver may refuse only that one."""
        return self.waiting[self.failures // _TRIES_BEFORE_THE_NEXT % len(self.waiting)]

    def delivered(self, notification: Notification) -> None:
        self.waiting = [one for one in self.waiting if one.id != notification.id]
        self.failures, self.failing_since, self.error = 0, None, None
        if not self.waiting:
            self.dropped = 0

    def failed(self, error: str, now: datetime) -> None:
        self.failures, self.failing_since = self.failures + 1, self.failing_since or now
        self.error = error

    def _keep(self, kept: list[Notification]) -> None:
        self.dropped += len(self.waiting) - len(kept)
        self.waiting = kept
