"""Finds the alerts and the questions that hold now, at little cost to a large or busy swarm.

It reads an agent when its header or its count of dead letters hints at a change, and in a slow
round in case nothing does. Unlike `Fleet` it follows no events, so mail and turns cost it no reads.
"""

import time
from collections import deque
from contextlib import aclosing
from dataclasses import dataclass

from msgspec.structs import replace

from swarm_controller.notify.conditions import Condition, of_alerts, of_question
from swarm_controller.notify.rollouts import EndedRollouts
from swarm_controller.store import jetstream
from swarm_controller.store.directory import DirectoryReader
from swarm_controller.views import headers, status
from swarm_controller.views.questions import find_questions
from swarm_controller.views.status import AgentStatus
from swarm_host.config.receivers import PARKING, Kind
from swarm_wire import agent_dead
from swarm_wire.agent_progress import MAX_QUESTIONS
from swarm_wire.agent_state import NEVER_RAN, STOPPED, Header, TurnState
from swarm_wire.alerts import AlertCode
from swarm_wire.client.link import Link
from swarm_wire.errors import SwarmError

START_SECONDS = 30.0
"""How long an agent or the broker may take to start, or to come back."""

_AGENTS_A_ROUND = 10
_UNSETTLED_A_ROUND = 20


@dataclass(frozen=True)
class _Reading:
    status: AgentStatus
    conditions: list[Condition]
    retry: str | None
    """The turn with which a parked agent is trying again."""
    since: dict[str, float]
    """For each kind, when it was first read."""


class Watcher:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._reader = DirectoryReader(link)
        self._rollouts = EndedRollouts(link)
        self._readings: dict[str, _Reading] = {}
        self._signs: dict[str, object] = {}
        self._to_read: dict[str, int] = {}
        """How many more times. A header may come before the change that it tells of is stored."""
        self._round: deque[str] = deque()
        self._unsettled: deque[str] = deque()
        """Those whose questions or whose retry may end with no sign of it."""
        self._connection: int | None = None
        self._connected_at = link.now()
        self._looked_at = time.time()
        self._away_since: float | None = None
        self._seen_running: set[str] = set()
        """On this connection."""
        self._last_arrival = 0.0

    async def follow_headers(self) -> None:
        async with aclosing(headers.follow(self._link, None)) as followed:
            async for header in followed:
                if self._signs.get(header.agent) != (signs := _signs_in(header)):
                    self._signs[header.agent] = signs
                    self._to_read[header.agent] = 2

    async def look(self) -> list[Condition] | None:
        """While the broker is away, what last held still does. None while that may be a restart."""
        try:
            await self._read()
        except SwarmError as error:
            self._away_since = self._away_since or time.monotonic()
            if time.monotonic() - self._away_since < START_SECONDS:
                return None
            text = f"the swarm cannot be read: {error.problem}"
            mend = "see the broker's log, and run `swarm-controller doctor`"
            return [*self._conditions(), Condition(str(Kind.BROKER_AWAY), "", "", text, mend)]
        self._away_since = None
        return self._conditions()

    @property
    def swarm_size(self) -> int:
        return len(self._readings)

    @property
    def has_read(self) -> bool:
        return self._connection is not None

    async def _read(self) -> None:
        connection = self._link.connections
        members = (await self._reader.directory()).agents
        dead = await jetstream.stream_info(self._link, agent_dead.STREAM, by_subject=True)
        counts = (dead.state.subjects if dead else None) or {}
        await self._rollouts.read()
        # A machine that has slept has missed heartbeats too.
        if connection != self._connection or time.time() - self._looked_at > START_SECONDS:
            self._to_read |= dict.fromkeys(members, 1)
            self._connected_at = self._link.now()
            self._seen_running.clear()
            self._last_arrival = time.monotonic()
        for table in (self._readings, self._signs, self._to_read):
            for name in table.keys() - members.keys():
                del table[name]
        self._seen_running &= members.keys()
        self._round = self._round or deque(members)
        self._unsettled = self._unsettled or deque(
            name for name, one in self._readings.items() if one.status.header.questions or one.retry
        )
        due = {*_take(self._round, _AGENTS_A_ROUND), *_take(self._unsettled, _UNSETTLED_A_ROUND)}
        for name in members:
            last = self._readings.get(name)
            if not last or last.status.dead_letters != counts.get(agent_dead.subject(name), 0):
                due.add(name)
        hinted, self._to_read = self._to_read, {n: 1 for n, k in self._to_read.items() if k > 1}
        try:
            await self._read_agents([name for name in members if name in due or name in hinted])
        except SwarmError:
            self._to_read = hinted | self._to_read
            raise
        self._connection, self._looked_at = connection, time.time()

    async def _read_agents(self, names: list[str]) -> None:
        if not names:
            return
        statuses = await status.read(self._link, self._reader, names)
        asked: dict[str, list[Condition]] = {name: [] for name in names}
        for question in await find_questions(self._link, names):
            asked[question.agent].append(of_question(question))
        for name, one in zip(names, statuses, strict=True):
            conditions, retry = [*of_alerts(one), *asked[name][:MAX_QUESTIONS]], None
            # A parked agent shows no alert while it tries again, though nothing is mended yet.
            last, header = self._readings.get(name), one.header
            was_parked = last and last.status.header.turn_state == TurnState.PARKED
            if last and header.turn and (was_parked or last.retry == header.turn):
                kept = [old for old in last.conditions if old.kind in PARKING]
                conditions = list({each.key: each for each in (*kept, *conditions)}.values())
                retry = header.turn
            known = last.since if last else {}
            since = {each.kind: known.get(each.kind, time.monotonic()) for each in conditions}
            self._readings[name] = _Reading(one, conditions, retry, since)
            if header.turn_state != TurnState.OFFLINE and name not in self._seen_running:
                self._seen_running.add(name)
                self._last_arrival = time.monotonic()

    def _conditions(self) -> list[Condition]:
        return self._rollouts.conditions + [
            replace(one, doubtful=True) if self._may_be_a_restart(reading, one) else one
            for reading in self._readings.values()
            for one in reading.conditions
        ]

    def _may_be_a_restart(self, reading: _Reading, condition: Condition) -> bool:
        header, since = reading.status.header, reading.since[condition.kind]
        if condition.kind != AlertCode.OFFLINE:
            is_recent = time.monotonic() - since < START_SECONDS
            return is_recent and condition.kind == AlertCode.SETTINGS_STALE
        under_our_eyes = header.since and header.since.tzinfo and header.since > self._connected_at
        if under_our_eyes and header.reason not in (STOPPED, NEVER_RAN):
            return False
        if condition.agent not in self._seen_running:
            since = max(since, self._last_arrival)  # A large swarm starts one agent after another.
        return time.monotonic() - since < START_SECONDS


def _signs_in(header: Header) -> object:
    """What changes with an alert or a question, and not with each turn."""
    is_offline = header.turn_state == TurnState.OFFLINE
    is_low = status.budget_is_low(header.spend_today_usd or 0, header.budget_usd or 0)
    return is_offline and header.reason, is_offline, header.alerts, header.questions, is_low


def _take(names: deque[str], most: int) -> list[str]:
    return [names.popleft() for _ in range(min(len(names), most))]
