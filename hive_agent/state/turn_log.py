"""The figures of each turn: in the journal at once, and then in the broker."""

import itertools

import anyio

from hive_agent.core.journal import Journal
from hive_agent.core.wakeup import Wakeup
from swarm_host.backoff import backoff
from swarm_wire import agent_turns
from swarm_wire.agent_turns import MAX_BATCH, TurnRecord, TurnRecords
from swarm_wire.client.link import Link
from swarm_wire.client.streams import JetStreamError, store
from swarm_wire.codec import encode
from swarm_wire.errors import BrokerAway

_PREFIX = "turn-record:"
_MAX_WAITING = 10_000
_GATHER_SECONDS = 0.05


class TurnLog:
    def __init__(self, agent: str, link: Link, journal: Journal) -> None:
        self._subject = agent_turns.subject(agent)
        self._link = link
        self._journal = journal
        self._waiting = journal.load_all(_PREFIX, TurnRecord)
        self._added = Wakeup()

    def add(self, record: TurnRecord) -> None:
        """Past the bound it is left out. Its cost is in the agent's spend all the same."""
        if len(self._waiting) < _MAX_WAITING:
            with self._journal.unsynced():
                self._journal.save(_PREFIX + record.id, record)
            self._waiting.append(record)
            self._added.notify()

    async def store_forever(self) -> None:
        while True:
            if not self._waiting:
                await self._added.wait()
            await anyio.sleep(_GATHER_SECONDS)  # So that it does not hold up the turn's answer.
            await self.flush()

    async def flush(self) -> None:
        while batch := self._waiting[:MAX_BATCH]:
            await self._store(batch)
            self._waiting = [one for one in self._waiting if one not in batch]
            with self._journal.unsynced():
                for record in batch:
                    self._journal.save(_PREFIX + record.id, None)

    async def _store(self, batch: list[TurnRecord]) -> None:
        for failures in itertools.count(1):
            try:
                await store(self._link, self._subject, encode(TurnRecords(batch)), {})
                return
            except (BrokerAway, JetStreamError):
                await anyio.sleep(backoff(failures, first=0.25, most=5))
