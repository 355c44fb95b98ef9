"""Keeps a `Board` up with the log of tasks, and appends to that log."""

import asyncio
import random
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import anyio
from msgspec.structs import replace

from swarm_wire import task_log
from swarm_wire.client.link import Link, Msg
from swarm_wire.client.recent import Recent
from swarm_wire.client.streams import JetStreamError, Stored, direct_get, store
from swarm_wire.codec import encode
from swarm_wire.errors import BrokerAway, SwarmError, Undecodable
from swarm_wire.task_board import Board
from swarm_wire.task_log import Entry

_MOST_AT_ONCE = 64
_PAUSES_FOR_A_REPLICA = (0.05, 0.2, 1)
_MAX_TRIES, _TRIES_FOR_A_REPLICA = 500, 20
_NONCES_KEPT = 1000


class EntryRefused(SwarmError):
    """The task is not in a state for it, or its author has no right to it."""


class LiveBoard:
    def __init__(self, link: Link, author: str) -> None:
        self._link = link
        self._author = author
        self.board = Board()
        self.ignored: set[int] = set()
        """The positions of the entries that do not count."""
        self.on_change: Callable[[], None] = lambda: None
        self._last: Stored | None = None
        self._connection = 0
        self._told_end: int | None = None
        self._own: Recent[str, None] = Recent(_NONCES_KEPT)
        self._reading, self._writing = asyncio.Lock(), asyncio.Lock()
        self._news = asyncio.Event()

    @property
    def position(self) -> int:
        return self._last.seq if self._last else 0

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        async def hear(_: Msg) -> None:
            self._news.set()

        async with self._link.subscribed(task_log.NEWS, hear):
            yield

    def nudge(self) -> None:
        self._news.set()

    async def wait_for_news(self, at_most: float) -> None:
        """For one waiter, while it is `listening`. News can be lost, so give it a time."""
        with anyio.move_on_after(at_most):
            await self._news.wait()
        self._news.clear()

    async def catch_up(self) -> Board:
        async with self._reading:
            if (connection := self._link.connections) != self._connection:
                await self._start_over_if_replaced()
                self._connection = connection
            # Most readings find one entry or none, and a first one may find a hundred thousand.
            count = 1
            while await self._read(count):
                count = min(count + 1 + count // 2, _MOST_AT_ONCE)
        return self.board

    async def append(self, task_id: str, entry: Entry) -> None:
        """Raises `EntryRefused`."""
        await self.decide(lambda _: (task_id, entry), entry.nonce)

    async def decide(
        self, choose: Callable[[Board], tuple[str, Entry] | None], nonce: str = ""
    ) -> str | None:
        """Appends what `choose` gives for the board as it is at that very moment, if anything.

        Returns the id of its task. To call it again with the same `nonce` appends nothing twice.
        """
        nonce = nonce or secrets.token_hex(8)
        async with self._writing:
            await self.catch_up()
            for tries in range(_MAX_TRIES):
                if nonce in self._own or (chosen := choose(self.board)) is None:
                    return None
                task_id, entry = chosen
                if why := self.board.refusal(self._author, task_id, entry, self._link.now()):
                    raise EntryRefused(why)
                # If its last entries were deleted, the log ends after all that can be read.
                end = self._told_end if tries >= _TRIES_FOR_A_REPLICA else None
                if await self._store(task_id, replace(entry, nonce=nonce), end):
                    return task_id
                await anyio.sleep(random.uniform(0, min(0.001 * tries, 0.05)))
        raise BrokerAway("others keep writing to the log of tasks", "try again")

    async def _store(self, task_id: str, entry: Entry, end: int | None) -> bool:
        """Returns whether the log still ended where we had read to. Either way it catches up."""
        position, subject = self.position, task_log.subject(self._author, task_id)
        headers = {"Nats-Expected-Last-Sequence": str(position if end is None else end)}
        try:
            ack = await store(self._link, subject, encode(entry), headers)
        except JetStreamError as error:
            if not error.lost_the_race:
                raise
            await self.catch_up()
            self._told_end = None
            if self.position == position:
                self._connection = 0  # It may be another log.
                told = error.description.rpartition(" ")[2]
                self._told_end = int(told) if told.isdigit() else None
            return False
        await self.catch_up()
        for pause in _PAUSES_FOR_A_REPLICA:
            if self.position < ack.seq:
                await anyio.sleep(pause)
                await self.catch_up()
        if self.position < ack.seq:
            raise BrokerAway("the broker does not show what it has stored")
        return ack.seq not in self.ignored

    async def _read(self, count: int) -> bool:
        """Returns whether there may be more."""
        first = self.position + 1
        asked = (self._next_from(seq) for seq in range(first, first + count))
        replies = await asyncio.gather(*asked, return_exceptions=True)
        try:
            for reply in replies:
                if isinstance(reply, BaseException):
                    raise reply
                if reply is None:
                    return False
                if reply.seq > self.position:  # After a gap, several requests find the same.
                    self._apply(reply)
        finally:
            if self.position >= first:
                self.on_change()
        return True

    async def _next_from(self, seq: int) -> Stored | None:
        request = encode({"seq": seq, "next_by_subj": task_log.subject("*")})
        return await direct_get(self._link, task_log.DIRECT_GET, request)

    def _apply(self, stored: Stored) -> None:
        self._last = stored
        _, author, task_id = stored.subject.split(".")
        with suppress(Undecodable):
            entry = task_log.decode_entry(stored.data)
            if author == self._author:
                self._own[entry.nonce] = None
            if self.board.apply(author, task_id, entry, stored.when, stored.seq):
                return
        self.ignored.add(stored.seq)

    async def _start_over_if_replaced(self) -> None:
        """A broker that has lost its data counts from 1 again."""
        if (last := self._last) is None:
            return
        for pause in (0, *_PAUSES_FOR_A_REPLICA) if self._link.clustered else (0,):
            await anyio.sleep(pause)
            if await self._next_from(last.seq) == last:
                return
        self.board, self.ignored, self._last = Board(), set(), None
        self.on_change()
