"""The loop that `up` and `serve` run: look, decide what is news, store it, and hand it out."""

import logging
import time
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from swarm_controller.notify.courier import Courier
from swarm_controller.notify.grouping import Grouping, News
from swarm_controller.notify.notification import Notification, new_notification
from swarm_controller.notify.redaction import known_secrets
from swarm_controller.notify.state import StateFile
from swarm_controller.notify.watcher import Watcher
from swarm_controller.store.secrets_in_text import without_tokens
from swarm_host.config.loading import load_config
from swarm_host.config.receivers import ReceiverConfig
from swarm_host.layout import SwarmDir
from swarm_host.lifetime import task_group
from swarm_wire.client.link import Link
from swarm_wire.errors import SwarmError

_log = logging.getLogger(__name__)

_LOOK_SECONDS = 1.0
_RESTART_SECONDS = 10


async def notify_forever(swarm: SwarmDir, link: Link) -> None:
    while True:
        try:
            async with task_group() as tasks:
                await _Notifier(swarm, link, tasks).run()
        except Exception:  # No fault here is worth the swarm that runs beside it.
            _log.exception("notifications have failed, and start again in %d s", _RESTART_SECONDS)
        await anyio.sleep(_RESTART_SECONDS)


def config_in_effect(swarm: SwarmDir) -> Path:
    """`serve` may run in a directory where nothing was ever applied."""
    return swarm.applied_config if swarm.applied_config.exists() else swarm.config


class _Notifier:
    def __init__(self, swarm: SwarmDir, link: Link, tasks: TaskGroup) -> None:
        self._swarm = swarm
        self._tasks = tasks
        self._watcher = Watcher(link)
        self._file = StateFile(swarm)
        self._grouping = Grouping(self._file.state.topics)
        self._couriers: dict[str, Courier] = {}
        self._config_version: object = None

    async def run(self) -> None:
        self._tasks.start_soon(self._watcher.follow_headers)
        while True:
            started = time.monotonic()
            if (conditions := await self._watcher.look()) is not None:
                is_whole = self._watcher.has_read
                if self._grouping.observe(conditions, time.time(), is_whole=is_whole):
                    self._file.changed()
            self._follow_config()
            news = self._grouping.release(time.time(), self._watcher.swarm_size)
            for notification in self._notifications(news):
                _log.info("%s: %s; %s", notification.kind, notification.text, notification.mend)
                for courier in self._couriers.values():
                    courier.add(notification)
            await self._file.save()
            # However much changes, reading it takes a third of the time, up to a point.
            await anyio.sleep(max(_LOOK_SECONDS, min(2 * (time.monotonic() - started), 2)))

    def _notifications(self, news: list[News]) -> list[Notification]:
        if not news:
            return []
        self._file.changed()
        secrets = known_secrets(self._swarm, (one.config for one in self._couriers.values()))
        return [
            new_notification(
                kind, agents, without_tokens(text, secrets), without_tokens(mend, secrets)
            )
            for kind, agents, text, mend in news
        ]

    def _follow_config(self) -> None:
        path = config_in_effect(self._swarm)
        try:
            stat = path.stat()
            if (version := (stat.st_ino, stat.st_mtime_ns)) != self._config_version:
                self._config_version = version
                self._match(load_config(path).notify)
        except FileNotFoundError:
            pass
        except (OSError, SwarmError) as error:
            _log.warning("the receivers of notifications stay as they were: %s", error)

    def _match(self, wanted: dict[str, ReceiverConfig]) -> None:
        """An edited receiver keeps its backlog, since the edit may be what mends it."""
        backlogs = self._file.state.backlogs
        for name, courier in list(self._couriers.items()):
            if wanted.get(name) != courier.config:
                self._couriers.pop(name).stop()
        for name in backlogs.keys() - wanted.keys():
            if left := len(backlogs.pop(name).waiting):
                _log.warning("notify.%s is gone, with %d notification(s) unsent", name, left)
            self._file.changed()
        new = wanted.keys() - backlogs.keys()
        for name in wanted.keys() - self._couriers.keys():
            self._couriers[name] = Courier(self._swarm, name, wanted[name], self._file)
            self._tasks.start_soon(self._couriers[name].run)
        if new:
            self._file.changed()
            for notification in self._notifications(self._grouping.standing()):
                for name in new:
                    self._couriers[name].add(notification)
