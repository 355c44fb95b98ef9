"""Stores a burst of mail to one mailbox as atomic batches, each of which the broker syncs once.

A batch is stored whole or not at all. After a refusal each message goes again by itself, and so
gets its own answer: a cap, a duplicate, or a receipt.
"""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from swarm_wire.agent_mail import BATCHES_FROM, MIN_BATCH
from swarm_wire.client.directory import DirectoryReader
from swarm_wire.client.link import Link
from swarm_wire.client.streams import JetStreamError, store
from swarm_wire.errors import SwarmError

_MAX_BATCH = 256
_MAX_MESSAGE_BYTES = 2**15
"""The broker writes a batch twice, which for large messages costs more than the syncs do."""
_TURNED_OFF = (10174, 10177)
_SECONDS_WITHOUT = 60


class _Waiting(NamedTuple):
    subject: str
    payload: bytes
    message_id: str
    is_duplicate: asyncio.Future[bool]


@dataclass
class _Lane:
    """The mail that is on its way to one mailbox."""

    under_way: int = 0
    waiting: list[_Waiting] = field(default_factory=list)
    sending: asyncio.Task[None] | None = None


class Batches:
    def __init__(self, link: Link, reader: DirectoryReader) -> None:
        self._link = link
        self._reader = reader
        self._lanes = defaultdict[str, _Lane](_Lane)
        self._not_before: dict[str, float] = {}

    async def store(self, to: str, subject: str, payload: bytes, message_id: str) -> bool:
        """Returns whether the broker already had it. Mail is stored in the order of the calls."""
        lane = self._lanes[to]
        lane.under_way += 1
        try:
            if lane.sending is None and (lane.under_way <= MIN_BATCH or not self._may_batch(to)):
                return await self._store_one(subject, payload, message_id)
            lane.waiting.append(one := _Waiting(subject, payload, message_id, asyncio.Future()))
            lane.sending = lane.sending or asyncio.create_task(self._send_all(to, lane))
            return await one.is_duplicate
        finally:
            lane.under_way -= 1
            if not (lane.under_way or lane.sending):
                del self._lanes[to]

    def _may_batch(self, to: str) -> bool:
        if (directory := self._reader.last_directory) is None or directory.relaxed_sync:
            return False  # With no syncs to save, a batch is the slower way.
        link, now = self._link, asyncio.get_running_loop().time()
        is_allowed = link.connected and now >= self._not_before.get(to, 0)
        return is_allowed and not link.clustered and link.server_is_at_least(*BATCHES_FROM)

    async def _send_all(self, to: str, lane: _Lane) -> None:
        try:
            while lane.waiting:
                some, lane.waiting = lane.waiting[:_MAX_BATCH], lane.waiting[_MAX_BATCH:]
                some = [one for one in some if not one.is_duplicate.cancelled()]
                if not (self._is_worth_it(to, some) and await self._try_as_one(to, some)):
                    await asyncio.gather(*map(self._answer_alone, some))
                await asyncio.sleep(0)  # Those who were answered may have more.
        finally:
            lane.sending = None

    def _is_worth_it(self, to: str, some: Sequence[_Waiting]) -> bool:
        are_small = all(len(one.payload) <= _MAX_MESSAGE_BYTES for one in some)
        return len(some) >= MIN_BATCH and are_small and self._may_batch(to)

    async def _try_as_one(self, to: str, some: Sequence[_Waiting]) -> bool:
        """Returns whether they have their answers."""
        batch, failure = secrets.token_hex(8), None
        try:
            for number, one in enumerate(some, 1):
                headers = {
                    "Nats-Msg-Id": one.message_id,
                    "Nats-Batch-Id": batch,
                    "Nats-Batch-Sequence": str(number),
                }
                if number < len(some):
                    await self._link.publish(one.subject, one.payload, headers=headers)
                else:
                    headers["Nats-Batch-Commit"] = "1"
                    await store(self._link, one.subject, one.payload, headers)
        except JetStreamError as error:
            if error.code in _TURNED_OFF:
                self._not_before[to] = asyncio.get_running_loop().time() + _SECONDS_WITHOUT
            return False
        except SwarmError as error:  # It may be stored. Each tries again, under its own id.
            # Or it may yet be refused, and then those behind it must not have gone ahead.
            failure, lane = error, self._lanes[to]
            some, lane.waiting = [*some, *lane.waiting], []
        for one in some:
            _answer(one, failure or False)
        return True

    async def _answer_alone(self, one: _Waiting) -> None:
        try:
            _answer(one, await self._store_one(one.subject, one.payload, one.message_id))
        except SwarmError as error:
            _answer(one, error)

    async def _store_one(self, subject: str, payload: bytes, message_id: str) -> bool:
        return (await store(self._link, subject, payload, {"Nats-Msg-Id": message_id})).duplicate


def _answer(one: _Waiting, outcome: bool | SwarmError) -> None:
    if one.is_duplicate.cancelled():
        return
    if isinstance(outcome, SwarmError):
        one.is_duplicate.set_exception(outcome)
    else:
        one.is_duplicate.set_result(outcome)
