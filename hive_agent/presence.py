"""The turn-state header."""

import os
import time
from contextlib import suppress
from functools import cache
from typing import Any

from hive_agent.settings import Settings
from hive_agent.spec import Spec
from swarm_wire import __version__, agent_state
from swarm_wire.agent_inference import Effective
from swarm_wire.agent_state import Header, TurnState
from swarm_wire.client.link import Link
from swarm_wire.codec import encode
from swarm_wire.errors import SwarmError

_MAX_TEXT_CHARS = 500


class Presence:
    def __init__(self, spec: Spec, link: Link, settings: Settings) -> None:
        self._spec = spec
        self._link = link
        self._settings = settings
        self._started = time.monotonic()
        self._state, self._reason, self._since = TurnState.IDLE, "", link.now()
        self._of_this_turn: tuple[Effective, int] | None = None
        self._notices: dict[str, str] = {}

    async def begin_turn(self) -> Effective:
        """Fixes what the turn runs on. The header shows that until the turn ends."""
        self._of_this_turn = (self._settings.effective, self._settings.revision)
        await self.enter(TurnState.THINKING)
        return self._of_this_turn[0]

    async def enter(self, state: TurnState, reason: str = "") -> None:
        if state not in (TurnState.THINKING, TurnState.COMPACTING):
            self._of_this_turn = None
        if (state, reason) != (self._state, self._reason):
            self._state, self._reason, self._since = state, reason, self._link.now()
            await self.publish()

    async def notice(self, topic: str, text: str | None) -> None:
        """Shows the operator `text` until the topic is given None."""
        if self._notices.get(topic) != text:
            self._notices.pop(topic, None)
            self._notices |= {topic: text} if text else {}
            await self.publish()

    async def publish(self) -> None:
        """A header that the broker misses is made up for by the one sent on reconnecting."""
        with suppress(SwarmError):
            await self._link.publish(agent_state.subject(self._spec.name), encode(self._header()))

    def _header(self) -> Header:
        settings = self._settings
        effective, revision = self._of_this_turn or (settings.effective, settings.revision)
        return Header(
            agent=self._spec.name,
            turn_state=self._state,
            model=effective.model,
            effort=effective.effort,
            model_source=effective.model_source,
            effort_source=effective.effort_source,
            revision=revision,
            hive=self._spec.hive,
            since=self._since,
            version=__version__,
            uptime_seconds=int(time.monotonic() - self._started),
            harness=self._spec.config.chosen_harness,
            reason=_fit(self._reason),
            settings_stale=_fit(settings.stale),
            notice=_fit("; ".join([*self._notices.values(), *settings.file_problems])),
            **_machine_facts(),
        )


def _fit(text: str | None) -> str | None:
    return text[:_MAX_TEXT_CHARS].encode(errors="replace").decode() if text else None


@cache
def _machine_facts() -> dict[str, Any]:
    return {
        "pid": os.getpid(),
        "os": os.uname().sysname,
        "arch": os.uname().machine,
        "cpus": os.cpu_count(),
        "memory_mb": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20,
    }
