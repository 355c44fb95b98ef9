"""Mail for a plain Python program that holds an agent's key."""

import asyncio
import os
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

import anyio

from swarm_wire import agent_control, agent_signal, limits
from swarm_wire.agent_control import AgentControl
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import Mail, Mode, Origin, Receipt
from swarm_wire.agent_state import HEARTBEAT_SECONDS
from swarm_wire.client.background import in_background
from swarm_wire.client.dialer import Authority, Dialer
from swarm_wire.client.directory import DirectoryReader
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.ledger import REMEMBERED, MemoryLedger
from swarm_wire.client.link import agent_link
from swarm_wire.client.mailbox import Delivery, Mailbox, MailKey
from swarm_wire.client.own_key import OwnKey
from swarm_wire.client.recent import Recent
from swarm_wire.client.sender import Chain, Sender
from swarm_wire.codec import decode
from swarm_wire.errors import BrokerAway, SwarmError, Undecodable
from swarm_wire.names import check_name


@dataclass(frozen=True)
class Message:
    """Mail that was received. It stays in the broker until it is acked or rejected."""

    id: str
    sender: str
    body: str
    mode: Mode
    hop: int
    origin: Origin
    _delivery: Delivery = field(repr=False, compare=False)


class AgentClient:
    """Sends and receives as one agent, under the same limits as any other. Use `connect`."""

    def __init__(self, name: str, dialer: Dialer) -> None:
        self.name, seed = name, dialer.seed
        self._link = agent_link(name, dialer)
        self._events = EventLog(self._link, name)
        self._mailbox = Mailbox(self._link, name, seed)
        self._control = OwnKey(
            self._link, agent_control.direct_get_subject(name), partial(decode, schema=AgentControl)
        )
        self._sender = Sender(
            name,
            self._link,
            DirectoryReader(self._link),
            self._events,
            self._control,
            MemoryLedger(),
            seed,
        )
        self._chain = Chain()
        self._arrived: deque[Delivery] = deque()
        self._done: Recent[MailKey, None] = Recent(REMEMBERED)
        self._receiving = asyncio.Lock()
        self._signalled = asyncio.Event()
        self._link.follow(agent_signal.subject(name), self._on_signal)
        self._link.on_connect(self._signalled.set)

    @classmethod
    @asynccontextmanager
    async def connect(
        cls, name: str, *, url: str, key_file: str | os.PathLike[str], ca: Authority | None = None
    ) -> AsyncIterator[Self]:
        """Raises `BrokerAway` or `KeyRefused`. Once connected, it outlives a broker restart."""
        client = cls(check_name(name), Dialer(lambda: url, Path(key_file), ca))
        link = client._link
        await link.connect()
        try:
            await client._control.read()
            if client._control.stale and not client._control.seen:
                raise BrokerAway(f"cannot read the limits of {name}: {client._control.stale}")
            async with in_background(
                client._keep_link, client._mailbox.run, client._events.run, client._follow_limits
            ):
                yield client
        finally:
            client._sender.closed = True
            await client._mailbox.release()
            await client._events.close()
            await link.close()

    async def send(
        self, to: str, body: str, *, mode: Mode | str = Mode.STEER, key: str | None = None
    ) -> Receipt:
        """Returns once the mail is stored, or raises `MailRefused`.

        Sending again under the same `key` delivers once. The mail's hop is one more than that of
        the message last received.
        """
        if key is None:
            return await self._sender.send_once(to, body, limits.check_mode(mode), self._chain)
        mail = self._sender.compose(body, limits.check_mode(mode), self._chain, key)
        return await self._sender.send(to, mail)

    async def receive(self) -> Message:
        """Waits for the next message, of any mode, in the order in which they were stored."""
        async with self._receiving:
            while True:
                while not self._arrived:
                    self._link.check_key()
                    self._arrived += await self._mailbox.receive()
                message = await self._open(self._arrived[0])
                self._arrived.popleft()
                if message:
                    self._chain = Chain(message.hop, message.origin)
                    return message

    async def ack(self, message: Message) -> None:
        """Says that it is handled. Without this it comes again, to the next client."""
        await self._finish(message._delivery)
        self._log(EventType.HANDLED, message._delivery, message_id=message.id)

    async def reject(self, message: Message, reason: str) -> None:
        """Makes it a dead letter, which the operator can read and replay."""
        await self._bury(message._delivery, reason, message.id)

    def start_chain(self) -> None:
        """Says that what is sent next is new work, and no consequence of any mail received."""
        self._chain = Chain()

    async def _open(self, delivery: Delivery) -> Message | None:
        if not self._mailbox.claim(delivery):
            return None
        if isinstance(mail := delivery.content, Undecodable):
            with suppress(SwarmError):  # It then stays in the mailbox for the next client.
                await self._bury(delivery, str(mail), None)
            return None
        # A client neither asks nor answers.
        if delivery.key in self._done or not isinstance(mail, Mail):
            await self._mailbox.ack(delivery)
            return None
        self._events.add_mail(EventType.TAKEN, delivery.sender, self.name, mail)
        return Message(
            mail.id, delivery.sender, mail.body, mail.mode, mail.hop, mail.origin, delivery
        )

    async def _bury(self, delivery: Delivery, reason: str, message_id: str | None) -> None:
        await self._mailbox.bury(delivery, reason)
        await self._finish(delivery)
        self._log(EventType.DEAD, delivery, message_id=message_id, text=reason)

    async def _finish(self, delivery: Delivery) -> None:
        self._done[delivery.key] = None
        await self._mailbox.ack(delivery)

    def _log(self, event: EventType, delivery: Delivery, **fields: str | None) -> None:
        self._events.add(event, sender=delivery.sender, to=self.name, **fields)

    async def _keep_link(self) -> None:
        try:
            await self._link.keep()
        finally:
            self._mailbox.wake()  # So that a `receive` learns that the key was refused.

    async def _on_signal(self, _: object) -> None:
        self._signalled.set()

    async def _follow_limits(self) -> None:
        while True:
            with anyio.move_on_after(HEARTBEAT_SECONDS):
                await self._signalled.wait()
            self._signalled.clear()
            await self._control.read()
