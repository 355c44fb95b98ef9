"""Works off one receiver's backlog, so that a slow receiver holds up no other."""

import asyncio
import logging
from datetime import UTC, datetime

import anyio

from swarm_controller.notify.backlog import MAX_AGE, MAX_WAITING, Backlog
from swarm_controller.notify.notification import NotDelivered, Notification
from swarm_controller.notify.receivers import deliver
from swarm_controller.notify.state import StateFile
from swarm_host.backoff import backoff
from swarm_host.config.receivers import ReceiverConfig
from swarm_host.layout import SwarmDir

_log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 1, 60
_FAILURES_A_LINE = 10


class Courier:
    def __init__(self, swarm: SwarmDir, name: str, config: ReceiverConfig, file: StateFile) -> None:
        self.config = config
        self._swarm = swarm
        self._name = name
        self._file = file
        self._backlog = file.state.backlogs.setdefault(name, Backlog())
        self._added = asyncio.Event()
        self._scope = anyio.CancelScope()

    def add(self, notification: Notification) -> None:
        if self.config.wants(notification.kind):
            dropped = self._backlog.dropped
            self._backlog.add(notification)
            self._tell_of_dropped(dropped, f"more than {MAX_WAITING} wait for it")
            self._added.set()

    def stop(self) -> None:
        self._scope.cancel()

    async def run(self) -> None:
        failures = 0  # Not the backlog's, so that a restart or an edit tries again soon.
        with self._scope:
            while True:
                dropped = self._backlog.dropped
                self._backlog.expire(datetime.now(UTC))
                self._tell_of_dropped(dropped, f"they have waited {MAX_AGE.days} days")
                if not self._backlog.waiting:
                    self._added.clear()
                    await self._added.wait()
                    continue
                try:
                    await self._attempt(self._backlog.next())
                    failures = 0
                except NotDelivered as error:
                    if failures % _FAILURES_A_LINE == 0:
                        text = "notify.%s fails: %s; %d notification(s) wait, and it is tried again"
                        _log.warning(text, self._name, error, len(self._backlog.waiting))
                    failures += 1
                    pause = backoff(failures, _FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)
                    await anyio.sleep(max(pause, error.retry_after_seconds))

    async def _attempt(self, notification: Notification) -> None:
        backlog = self._backlog
        await self._file.save()  # Or after a crash it would be sent again under another id.
        try:
            await deliver(self._swarm, self._name, self.config, notification)
            if backlog.failures:
                lost = f"; {backlog.dropped} notification(s) were dropped" * bool(backlog.dropped)
                _log.info("notify.%s works again%s", self._name, lost)
            backlog.delivered(notification)
        except NotDelivered as error:
            backlog.failed(str(error), datetime.now(UTC))
            raise
        finally:
            self._file.changed()
            await self._file.save()

    def _tell_of_dropped(self, before: int, why: str) -> None:
        if self._backlog.dropped > before:
            self._file.changed()
            if not before:
                _log.warning("notify.%s loses its oldest notifications: %s", self._name, why)
