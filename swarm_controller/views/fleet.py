"""Every agent's status, kept fresh in memory for a live view.

A header is shown as it comes. What it does not hold (mail, what was requested, questions, spend)
is read again whenever something hints at a change, and in a slow round in case nothing does. Each
change gets a number, so a viewer needs no queue: it asks for what is newer than what it has shown.
"""

import asyncio
import time
from collections import deque
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from datetime import timedelta

import anyio
import msgspec

from swarm_controller.store import progress, whole_swarm
from swarm_controller.store.directory import DirectoryReader
from swarm_controller.views import headers, logs, status
from swarm_controller.views.activity import KEPT, Activity
from swarm_controller.views.questions import OpenQuestion, find_questions
from swarm_controller.views.spend import SwarmSpend
from swarm_controller.views.status import AgentStatus
from swarm_host.lifetime import task_group
from swarm_wire import agent_signal
from swarm_wire.agent_state import Header
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link, Msg
from swarm_wire.errors import SwarmError
from swarm_wire.swarm_directory import Member

_ROUND_SECONDS = 1.0
_AGENTS_A_ROUND = 10
_MAX_AGENTS_A_READ = 200
_PAUSE_SECONDS = 0.15
_NEWS = timedelta(minutes=1)
_CATCH_UP_SECONDS, _REST_SECONDS = 0.02, 0.05
"""A busy day's events take seconds to read, and each request of a page would wait behind them."""


@dataclass(frozen=True)
class Row:
    status: AgentStatus
    member: Member
    questions: tuple[OpenQuestion, ...]
    logged: int
    """Changes whenever the agent has logged something."""


class Fleet:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._reader = DirectoryReader(link)
        self.rows: dict[str, Row] = {}
        self.activity = Activity()
        self.spend = SwarmSpend()
        self.problem: str | None = None
        """Why the rows may be stale."""
        self.loaded = False
        self.version = 0
        self._versions: dict[str, int] = {}
        self._members: dict[str, Member] = {}
        self._headers: dict[str, Header] = {}
        self._to_read: dict[str, int] = {}
        """How many more times. A hint may come before the change that it tells of is stored."""
        self._round: deque[str] = deque()
        self._last_connection: int | None = None
        self._hinted = asyncio.Event()
        self._changed = asyncio.Event()

    def newer_than(self, version: int) -> list[Row]:
        return [row for name, row in self.rows.items() if self._versions[name] > version]

    async def change_after(self, version: int, seconds: float) -> None:
        """Waits for one, but no longer than that."""
        if self.version == version:
            with anyio.move_on_after(seconds):
                await self._changed.wait()

    async def follow(self) -> None:
        # Not the buckets' own subjects: a listener there would hide that a bucket is missing.
        signals = self._link.subscribed(agent_signal.subject("*"), self._on_signal)
        async with signals, task_group() as tasks:
            tasks.start_soon(self._follow_headers)
            tasks.start_soon(self._follow_events)
            await self._read_forever()

    async def _on_signal(self, message: Msg) -> None:
        self._hint(message.subject.partition(".")[2])

    async def _follow_headers(self) -> None:
        async with aclosing(headers.follow(self._link, None)) as followed:
            async for header in followed:
                self._headers[header.agent] = header
                row = self.rows.get(header.agent)
                if row and self._put(replace(row, status=replace(row.status, header=header))):
                    self._hint(header.agent)

    async def _follow_events(self) -> None:
        while True:
            self.activity, rested_at = Activity(), time.monotonic()
            began = self._link.now()
            with suppress(SwarmError):
                async with aclosing(logs.read(self._link, None, KEPT, follow=True)) as entries:
                    async for entry in entries:
                        self._on_event(entry)
                        is_old = entry.event.at.tzinfo and entry.event.at < began
                        if is_old and time.monotonic() - rested_at > _CATCH_UP_SECONDS:
                            await anyio.sleep(_REST_SECONDS)
                            rested_at = time.monotonic()
            await anyio.sleep(_ROUND_SECONDS)

    def _on_event(self, entry: logs.LogEntry) -> None:
        now = self._link.now()
        self.activity.add(entry, now)
        if row := self.rows.get(entry.agent):
            self._put(replace(row, logged=row.logged + 1))
        if entry.event.at.tzinfo and entry.event.at > now - _NEWS:
            self._hint(entry.agent)
            self._hint(entry.event.to or entry.agent)

    def _hint(self, agent: str) -> None:
        if agent in self._members:
            self._to_read[agent] = 2
            self._hinted.set()

    async def _read_forever(self) -> None:
        next_round = 0.0
        while True:
            started, problem = time.monotonic(), None
            try:
                if started >= next_round or self.problem:
                    next_round = started + _ROUND_SECONDS
                    await self._start_round()
                await self._read_some()
            except SwarmError as error:
                problem = str(error)
            loaded = self.loaded or (not problem and self.rows.keys() == self._members.keys())
            if (problem, loaded) != (self.problem, self.loaded):
                self.problem, self.loaded = problem, loaded
                self._announce()
            # However busy the swarm, reading it takes a third of the time at most.
            spent = time.monotonic() - started if self.loaded and not problem else 0
            is_loading = self._to_read and not (self.loaded or problem)
            await anyio.sleep(0 if is_loading else max(_PAUSE_SECONDS, min(2 * spent, 2)))
            if not self._to_read:
                self._hinted.clear()
                with anyio.move_on_after(next_round - time.monotonic()):
                    await self._hinted.wait()

    async def _start_round(self) -> None:
        connection = self._link.connections
        members = (await self._reader.directory()).agents
        self.spend.set_timezone(await whole_swarm.timezone(self._link))
        missed_hints = connection != self._last_connection
        due = [name for name in members if missed_hints or members[name] != self._members.get(name)]
        self._members, self._last_connection = members, connection
        for table in (self._headers, self._to_read, self._versions):
            for name in table.keys() - members.keys():
                del table[name]
        for name in self.rows.keys() - members.keys():
            del self.rows[name]
            self.spend.forget(name)
            self._announce()
        self._round = self._round or deque(members)
        due += [self._round.popleft() for _ in range(min(len(self._round), _AGENTS_A_ROUND))]
        for name in filter(members.__contains__, due):
            self._to_read.setdefault(name, 1)

    async def _read_some(self) -> None:
        names = list(self._to_read)[:_MAX_AGENTS_A_READ]
        if not names:
            return
        left = {name: self._to_read.pop(name) for name in names}
        try:
            statuses = await status.read(self._link, self._reader, names)
            asked = await find_questions(self._link, names)
            kept = await fan_out(lambda name: progress.read(self._link, name), names)
            left = {name: times - 1 for name, times in left.items() if times > 1}
        finally:
            for name, times in left.items():
                self._to_read.setdefault(name, times)  # A newer hint wins.
        for name, one, spent in zip(names, statuses, kept, strict=True):
            self.spend.put(name, spent)
            one = replace(one, header=self._headers.get(name, one.header))
            own = tuple(question for question in asked if question.agent == name)
            logged = self.rows[name].logged if name in self.rows else 0
            self._put(Row(one, self._members[name], own, logged))

    def _put(self, row: Row) -> bool:
        """Returns whether it differs by more than a heartbeat."""
        header = msgspec.structs.replace(row.status.header, uptime_seconds=None)
        row = replace(row, status=replace(row.status, header=header))
        if self.rows.get(header.agent) == row:
            return False
        self.rows[header.agent] = row
        self._announce()
        self._versions[header.agent] = self.version
        return True

    def _announce(self) -> None:
        self.version += 1
        self._changed.set()
        self._changed.clear()
