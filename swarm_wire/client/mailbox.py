"""Pulls an agent's mail, hands it over in the order it was stored, and holds it until it is acked.

The broker keeps order only while nothing goes missing. What it gave to a process that has since
died comes again after `ack_wait`, behind newer mail. So after each connection, and after any gap
in the delivery numbers, the mailbox is *unsettled*: it hands over nothing until it has seen as many
unacked messages as the broker counts.
"""

import asyncio
import math
import secrets
import time
from contextlib import suppress
from datetime import UTC, datetime
from operator import attrgetter
from typing import TypeAlias

import anyio
from nats.aio.subscription import Subscription

from swarm_wire import agent_dead, agent_mail, grants
from swarm_wire.agent_dead import DeadLetter
from swarm_wire.agent_mail import ACK_WAIT_SECONDS, Content
from swarm_wire.client.idling import Alarm, tick_within
from swarm_wire.client.link import Link
from swarm_wire.client.recent import Recent
from swarm_wire.client.streams import JetStreamError, Response, store
from swarm_wire.codec import Payload, decode, encode
from swarm_wire.errors import BrokerAway, SwarmError, Undecodable

MailKey: TypeAlias = tuple[str, str]
"""The sender and the id. With the sender in it, nobody can swallow another's mail."""

_BATCH = 256
_PULL_SECONDS = 15
_CLUSTER_PULL_SECONDS = 6
"""A leader cannot tell that a client of another node has gone, and fills its pulls until they
expire. A new leader knows of no pull at all."""
_HOLD_SECONDS = ACK_WAIT_SECONDS * 0.4
_PULL_EXPIRED = b"NATS/1.0 408"
_BROKER_STOPS = b"NATS/1.0 409 Server Shutdown"
_POSITION = attrgetter("position")


def _now() -> float:
    return asyncio.get_running_loop().time()


class Delivery:
    __slots__ = ("ack_subject", "content", "key", "payload", "position", "sender", "subject")

    def __init__(
        self, position: tuple[int, int], subject: str, payload: bytes, ack_subject: str
    ) -> None:
        self.position = position
        """Its sequence in the stream, and its time stamp in nanoseconds."""
        self.subject = subject
        self.payload = payload
        self.ack_subject = ack_subject
        self.sender, kind = agent_mail.sender_and_kind(subject)
        self.content: Content | Undecodable
        self.key: MailKey
        """The same for every copy of a message."""
        try:
            self.content = agent_mail.decode_content(kind, payload)
            self.key = self.sender, self.content.id
        except Undecodable as error:
            self.content = Undecodable(f"not valid mail: {error}")
            self.key = self.sender, str(position)

    @property
    def stored_at(self) -> datetime:
        return datetime.fromtimestamp(self.position[1] / 1e9, UTC)


class _Delivered(Payload, frozen=True):
    consumer_seq: int = 0


class _ConsumerInfo(Response, frozen=True):
    delivered: _Delivered = _Delivered()
    num_ack_pending: int = 0
    ts: datetime | None = None


class Mailbox:
    def __init__(self, link: Link, agent: str, secret: str) -> None:
        self._link = link
        self._agent = agent
        self._secret = secret
        self._deliveries: Subscription | None = None
        self._unacked: dict[tuple[int, int], Delivery] = {}
        self._new: list[Delivery] = []
        self._handed_over: dict[MailKey, Delivery] = {}
        self._acked: Recent[tuple[int, int], None] = Recent(2 * agent_mail.MAX_UNACKED)
        self._seen_while_unsettled: set[tuple[int, int]] | None = set()
        self._last_number = 0
        self._next_pull = 0.0
        self._delivered_since_pull = 0
        self._rests = False
        """While it holds no mail, it sleeps until the next pull."""
        self._stirred = Alarm()
        self._ready = asyncio.Event()
        self.problem: str | None = None
        """Why it gets no mail although the broker is there."""
        link.on_connect(self._on_connect)

    @property
    def settled(self) -> bool:
        """Whether what it holds is known to be this process's to handle, with nothing before it."""
        return self._seen_while_unsettled is None and self._link.connected

    @property
    def unacked(self) -> int:
        return len(self._unacked)

    def claim(self, delivery: Delivery) -> bool:
        """Ask before working on it: it may have been handled elsewhere while we were cut off.

        After a no, drop it. If it does come again, it is handed over as new.
        """
        if not self._is_unacked(delivery) and self._handed_over.get(delivery.key) is delivery:
            del self._handed_over[delivery.key]
        return self._is_unacked(delivery)

    async def receive(self) -> list[Delivery]:
        """Waits for mail. Until it is acked, no copy of a message is handed over a second time.

        It may also return with none: on settling, when its `problem` ends, and after `wake`.
        """
        await self._ready.wait()
        self._ready.clear()
        if not self.settled:
            return []
        new, self._new, first_copies = self._new, [], []
        for delivery in sorted(filter(self._is_unacked, new), key=_POSITION):
            twin = self._handed_over.setdefault(delivery.key, delivery)
            if twin is delivery:
                first_copies.append(delivery)
            elif self._is_unacked(twin):  # A retry that the broker stored twice.
                self._let_go(delivery)
            else:  # The broker had lost track of it for a while.
                twin.position, twin.ack_subject = delivery.position, delivery.ack_subject
                self._unacked[twin.position] = twin
        return first_copies

    def wake(self) -> None:
        self._ready.set()

    async def ack(self, delivery: Delivery) -> None:
        """If this process dies before the broker has the ack, the mail comes again."""
        self._handed_over.pop(delivery.key, None)
        self._let_go(delivery)
        with suppress(BrokerAway):
            await self._link.publish(delivery.ack_subject)

    async def bury(self, delivery: Delivery, reason: str) -> None:
        """Stores it as a dead letter, which must succeed before it is acked."""
        letter = DeadLetter(delivery.subject, delivery.payload, reason[:2000])
        once = agent_mail.message_id(self._secret, "dead", str(delivery.position))
        subject = agent_dead.subject(self._agent)
        await store(self._link, subject, encode(letter), {"Nats-Msg-Id": once})

    async def release(self) -> None:
        """Gives back all that it holds, so that the next process need not wait for it."""
        with anyio.CancelScope(shield=True), suppress(SwarmError):
            # With no one listening, the broker drops our open pulls and does not fill them again.
            await self._link.unsubscribe(self._deliveries)
            await self._tell_broker(b"-NAK")

    async def run(self) -> None:
        while True:
            self._stirred.clear()
            try:
                if self._seen_while_unsettled is not None:
                    await self._settle()
                await self._pull_if_due()
                await self._tell_broker(b"+WPI")
                if self.problem:
                    self.wake()
                self.problem, pause = None, _HOLD_SECONDS
            except (BrokerAway, JetStreamError) as error:
                self.problem = str(error) if self._link.connected else None
                pause = 0.25 if self._link.connected else _PULL_SECONDS
            self._rests = self.settled and not self._unacked and pause == _HOLD_SECONDS
            self._stirred.set_at(self._next_pull if self._rests else self._soon(pause))
            await self._stirred.wait()

    def _end_rest(self) -> None:
        if self._rests:
            self._rests = False
            self._stirred.set_at(self._soon(_HOLD_SECONDS))

    def _soon(self, seconds: float) -> float:
        """No later than the next pull, unless that is overdue."""
        now = _now()
        return min(now + seconds, self._next_pull if self._next_pull > now else math.inf)

    @property
    def _pull_every(self) -> float:
        """The next comes before the last has expired, so that one is always open."""
        return self._pull_lasts - (2 if self._link.clustered else 1)

    @property
    def _pull_lasts(self) -> float:
        return _CLUSTER_PULL_SECONDS if self._link.clustered else _PULL_SECONDS

    def _is_unacked(self, delivery: Delivery) -> bool:
        return self._unacked.get(delivery.position) is delivery

    def _let_go(self, delivery: Delivery) -> None:
        """Should it come again, it is acked on sight."""
        self._unacked.pop(delivery.position, None)
        self._acked[delivery.position] = None

    def _on_connect(self) -> None:
        self._deliveries = None
        self.unsettle()

    def unsettle(self) -> None:
        """Hands over nothing more until it has checked what it holds against the broker."""
        self._seen_while_unsettled = set()
        self._last_number = 0
        self._stirred.set()

    async def _settle(self) -> None:
        self._next_pull = 0.0
        await self._tell_broker(b"-NAK")
        # After its own crash the broker may count a message that it no longer has. But until
        # it expires, a pull that has outlived its connection may be getting that message.
        give_up, pause = time.monotonic() + self._pull_lasts + 3 * ACK_WAIT_SECONDS, 0.005
        seen = self._seen_while_unsettled
        while seen is not None and seen is self._seen_while_unsettled:
            await self._pull_if_due()
            info = await self._consumer_info()
            if seen is not self._seen_while_unsettled:
                break
            counted_all = self._last_number <= info.delivered.consumer_seq
            here = seen & self._unacked.keys()
            if (counted_all and len(here) >= info.num_ack_pending) or time.monotonic() > give_up:
                self._unacked = {position: self._unacked[position] for position in here}
                self._last_number = max(self._last_number, info.delivered.consumer_seq)
                self._seen_while_unsettled = None
                self._ready.set()
                break
            await anyio.sleep(pause)
            pause = min(pause * 2, 0.2)

    async def _consumer_info(self) -> _ConsumerInfo:
        reply = await self._link.request(agent_mail.info_subject(self._agent))
        info = decode(reply.data, _ConsumerInfo)
        info.check()
        if info.ts:
            self._link.set_clock(info.ts)
        return info

    async def _pull_if_due(self) -> None:
        if _now() >= self._next_pull:
            self._next_pull = tick_within(self._pull_every)
            await self._pull(_BATCH)

    async def _pull(self, batch: int) -> None:
        if self._deliveries is None:
            # A new subject for each connection. On an old one the broker would see a listener, and
            # go on filling the pulls of the last connection, which lead nowhere.
            inbox = f"{grants.inbox_prefix(self._agent)}.{secrets.token_hex(8)}"
            self._deliveries = await self._link.listen(inbox, self._on_delivery)
        request = encode({"batch": batch, "expires": int(self._pull_lasts * 10**9)})
        subject = agent_mail.next_subject(self._agent)
        await self._link.publish(subject, request, reply=self._deliveries.subject)

    async def _tell_broker(self, word: bytes) -> None:
        for _, delivery in sorted(self._unacked.items()):
            await self._link.publish(delivery.ack_subject, word)

    async def _on_delivery(
        self, subject: str, ack: str, data: bytes, headers: bytes | None
    ) -> None:
        if not ack:  # Only a status has no ack subject; a sender can forge its headers.
            status = headers or b""
            if status.startswith(_BROKER_STOPS):
                self._link.leave_a_stopping_broker()
            if not status.startswith(_PULL_EXPIRED):
                self._end_rest()
                self._next_pull = 0.0
            return
        self._end_rest()
        seq, number, stamp = agent_mail.ack_numbers(ack)
        if number > self._last_number + 1 and self._seen_while_unsettled is None:
            self.unsettle()
        self._last_number = max(self._last_number, number)
        position = (seq, stamp)
        if self._seen_while_unsettled is not None:
            self._seen_while_unsettled.add(position)
        if position in self._acked:
            with suppress(BrokerAway):
                await self._link.publish(ack)
        elif known := self._unacked.get(position):
            known.ack_subject = ack
        else:
            self._unacked[position] = Delivery(position, subject, data, ack)
            self._new.append(self._unacked[position])
            self._ready.set()
        self._delivered_since_pull += 1
        if self._delivered_since_pull >= _BATCH // 2:
            self._delivered_since_pull = 0
            with suppress(BrokerAway):
                await self._pull(_BATCH // 2)
