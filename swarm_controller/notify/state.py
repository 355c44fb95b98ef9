"""What outlasts a restart: what has been told, and what each receiver has yet to get."""

import logging
from pathlib import Path

import anyio
import msgspec

from swarm_controller.notify.backlog import Backlog
from swarm_controller.notify.grouping import Topic
from swarm_host.files import replacing
from swarm_host.layout import SwarmDir
from swarm_wire.codec import decode, encode
from swarm_wire.errors import SwarmError, Undecodable

_log = logging.getLogger(__name__)

_VERSION = 1


class State(msgspec.Struct):
    """One file holds both, so that nothing counts as told before it is in the backlogs."""

    version: int = _VERSION
    topics: dict[str, Topic] = {}
    backlogs: dict[str, Backlog] = {}


def read_state(swarm: SwarmDir) -> State:
    try:
        state = decode(_path(swarm).read_bytes(), State)
    except FileNotFoundError:
        return State()
    except (OSError, Undecodable) as error:
        raise SwarmError(f"cannot read {_path(swarm)}: {error}") from None
    if state.version != _VERSION:
        raise SwarmError(f"{_path(swarm)} is of a newer release")
    return state


class StateFile:
    def __init__(self, swarm: SwarmDir) -> None:
        self._path = _path(swarm)
        self._writing = anyio.Lock()
        self._unsaved = self._failing = False
        try:
            self.state = read_state(swarm)
        except SwarmError as error:
            _log.warning("%s; notifications start afresh, so some may be lost or repeated", error)
            self.state = State()

    def changed(self) -> None:
        self._unsaved = True

    async def save(self) -> None:
        """Once it returns, each change is on disk. A full disk stops no notification, though."""
        with anyio.CancelScope(shield=True):
            async with self._writing:
                if not self._unsaved:
                    return
                self._unsaved = False
                try:
                    await anyio.to_thread.run_sync(self._write, encode(self.state))
                    self._failing = False
                except OSError as error:
                    if not self._failing:
                        text = "cannot write %s (%s), so a restart may lose or repeat notifications"
                        _log.warning(text, self._path, error.strerror)
                    self._unsaved = self._failing = True

    def _write(self, data: bytes) -> None:
        with replacing(self._path) as file:
            file.write(data)


def _path(swarm: SwarmDir) -> Path:
    return swarm.notify / "state.json"
