"""Spend, schedule marks and open questions: in the journal at once, and then in the broker."""

import asyncio
import secrets
from collections.abc import Callable, Collection
from datetime import datetime, timedelta

import anyio
from msgspec.structs import replace

from hive_agent.core.journal import Journal
from hive_agent.core.wakeup import Wakeup
from hive_agent.state.settings import LiveSettings
from swarm_wire import agent_progress
from swarm_wire.agent_progress import Progress, Question, merge, with_spend
from swarm_wire.client.link import Link
from swarm_wire.client.streams import JetStreamError, direct_get, if_last_is, store
from swarm_wire.codec import decode, encode
from swarm_wire.errors import BrokerAway, Undecodable

_JOURNAL_NAME = "progress"
_RETRY_SECONDS = 0.5
_CLOCKS_DIFFER = timedelta(minutes=1)


class ProgressKeeper:
    def __init__(self, agent: str, link: Link, journal: Journal, settings: LiveSettings) -> None:
        self._agent = agent
        self._link = link
        self._journal = journal
        self._settings = settings
        self.changed = Wakeup()
        self.value = journal.load(_JOURNAL_NAME, Progress) or Progress()
        self.problem: str | None = None
        self.caught_up = False
        """Whether it has read, on this connection, what another hive may have stored."""
        self._stored: Progress | None = None
        self._seq = 0
        self._run = secrets.token_hex(4)
        self.on_succession: list[Callable[[], None]] = []
        """Called when the journal turns out to be that of a removed agent of this name."""
        self._stirred = asyncio.Event()
        link.on_connect(self.fall_behind)

    @property
    def spent_today(self) -> float:
        return self.value.spent_today(self._link.now(), self._settings.control.zone)

    def spend(self, model: str, usd: float) -> None:
        now, zone = self._link.now(), self._settings.control.zone
        self._set(with_spend(self.value, now, model, usd, self._run, zone))

    def set_wants(self, wants: dict[str, int]) -> None:
        self._set(replace(self.value, wants=wants))

    def mark(self, schedule: str, until: datetime, still_there: Collection[str]) -> None:
        kept = {name: at for name, at in self.value.marks.items() if name in still_there}
        self._set(
            replace(self.value, marks=kept | {schedule: max(until, kept.get(schedule, until))})
        )

    def rewind_marks(self, now: datetime) -> None:
        """A mark in the future was made by a wrong clock, and would silence its schedule."""
        marks = self.value.marks
        if wrong := [name for name, at in marks.items() if at - now > _CLOCKS_DIFFER]:
            self._set(replace(self.value, marks=marks | dict.fromkeys(wrong, now)))

    def set_questions(self, questions: Collection[Question]) -> None:
        self._set(replace(self.value, questions=tuple(questions)))

    async def flush(self) -> None:
        """Returns once the broker has it all."""
        while self._stored != self.value:
            await self.changed.wait()

    async def store_forever(self) -> None:
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            problem = None
            try:
                await self._store()
            except (BrokerAway, JetStreamError) as error:
                if isinstance(error, JetStreamError) and error.lost_the_race:
                    self.fall_behind()
                elif self._link.connected:
                    problem = str(error)
                    self._stirred.set()
            self.problem = problem
            self.changed.notify()
            if problem:
                await anyio.sleep(_RETRY_SECONDS)

    async def _store(self) -> None:
        if not self.caught_up:
            await self._catch_up()
        if (value := self.value) != self._stored:
            subject = agent_progress.subject(self._agent)
            ack = await store(self._link, subject, encode(value), if_last_is(self._seq))
            self._stored, self._seq = value, ack.seq

    async def _catch_up(self) -> None:
        found = await direct_get(self._link, agent_progress.direct_get_subject(self._agent))
        try:
            theirs = decode(found.data, Progress) if found else Progress()
        except Undecodable:
            theirs = Progress()  # The next write mends it.
        if self._stored is None:  # Only what the broker has could have been seen by a person.
            self.value = replace(self.value, questions=theirs.questions)
        self._stored, self._seq, self.caught_up = theirs, found.seq if found else 0, True
        if theirs.successor in (None, self.value.successor):
            self._set(merge(self.value, theirs))
            return
        with self._journal.transaction():
            self._journal.forget_mail()
            for forget in self.on_succession:
                forget()
            self._set(theirs)

    def fall_behind(self) -> None:
        self.caught_up = False
        self._stirred.set()

    def _set(self, value: Progress) -> None:
        if value != self.value:
            self.value = value
            self._journal.save(_JOURNAL_NAME, replace(value, questions=()))
            self._stirred.set()
            self.changed.notify()
