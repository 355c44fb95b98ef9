"""An agent's way of sending: the limits, then the ledger, then the broker."""

import secrets
from dataclasses import dataclass, field, replace

from swarm_wire import agent_mail, limits
from swarm_wire.agent_control import AgentControl
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import Content, Mail, Mode, Origin, Receipt
from swarm_wire.client.batches import Batches
from swarm_wire.client.directory import DirectoryReader
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.ledger import Ledger, Sent, earlier_try
from swarm_wire.client.link import Link
from swarm_wire.client.own_key import OwnKey
from swarm_wire.client.posting import post
from swarm_wire.errors import MailCode, MailRefused


@dataclass
class Chain:
    """What led to a message: the mail that its sender had taken in."""

    hop: int = 0
    origin: Origin = Origin.OWNER
    turn: str | None = None


@dataclass
class Sender:
    name: str
    link: Link
    reader: DirectoryReader
    events: EventLog
    control: OwnKey[AgentControl]
    ledger: Ledger
    secret: str = field(repr=False)
    closed: bool = False

    def __post_init__(self) -> None:
        self._batches = Batches(self.link, self.reader)

    def message_id(self, *key: str) -> str:
        return agent_mail.message_id(self.secret, self.name, *key)

    def compose(self, body: str, mode: Mode, chain: Chain, *key: str) -> Mail:
        return Mail(self.message_id(*key), body, mode, chain.hop + 1, chain.origin)

    async def send(self, to: str, mail: Mail, turn: str | None = None) -> Receipt:
        """Raises `MailRefused`, after which the same mail may be sent again."""
        with self.events.logging_refusal(self.name, to, mail, turn):
            return await self._send(to, mail, turn)

    async def send_once(self, to: str, body: str, mode: Mode, chain: Chain) -> Receipt:
        """For mail with no key. Nobody can send it again, so the ledger need not know of it."""
        mail = Mail(secrets.token_hex(12), body, mode, chain.hop + 1, chain.origin)
        try:
            self._check_open()
            limits.check_mail(mail, self.control.value)
            duplicate = await self._post(to, mail, None)
        except MailRefused as refusal:
            self.events.add_refusal(self.name, to, mail, refusal)
            raise
        return Receipt(mail.id, mode, await self.reader.recipient_state(to), duplicate)

    async def post(self, to: str, content: Content, turn: str | None = None) -> None:
        """For an ask or an answer, which meet no limit of ours but the route."""
        with self.events.logging_refusal(self.name, to, content, turn):
            await self._post(to, content, turn)

    async def _post(self, to: str, content: Content, turn: str | None) -> bool:
        duplicate = await post(self._batches, self.name, to, content, self._check_route)
        if not duplicate:
            self.events.add_mail(EventType.ACCEPTED, self.name, to, content, turn=turn)
        return duplicate

    async def _send(self, to: str, mail: Mail, turn: str | None) -> Receipt:
        self._check_open()
        earlier = earlier_try(self.ledger, to, mail)
        if earlier and earlier.accepted:
            duplicate = True
        else:
            limits.check_mail(mail, self.control.value)
            sent = Sent.of(to, mail, turn, accepted=False)
            # Written first, so that a crash in mid-send leaves a trace.
            self.ledger.record(mail.id, sent)
            try:
                duplicate = await self._post(to, mail, turn)
            except MailRefused as refusal:
                if earlier is None and refusal.code is not MailCode.UNAVAILABLE:
                    self.ledger.forget(mail.id)
                raise
            self.ledger.record(mail.id, replace(sent, accepted=True))
        return Receipt(mail.id, mail.mode, await self.reader.recipient_state(to), duplicate)

    def _check_open(self) -> None:
        if self.closed:
            raise MailRefused(MailCode.ENGINE_SHUTDOWN, "This agent is stopping. Send nothing.")

    async def _check_route(self, to: str, afresh: bool) -> None:
        directory = self.reader.last_directory
        if afresh or directory is None or not directory.linked(self.name, to):
            limits.check_route(self.name, to, await self.reader.directory())
