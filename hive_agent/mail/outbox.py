"""The mail that leaves the agent: what its model sends, and with `reply` its answers."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import anyio

from hive_agent.core.journal import Journal, QueuedMail
from hive_agent.core.spec import Spec
from hive_agent.mail.inbox import Letter
from hive_agent.mail.stopped_chains import StoppedChains
from hive_agent.state.settings import LiveSettings
from swarm_host.backoff import backoff
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import MAX_MESSAGE_BYTES, Mail, Mode, Receipt
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.sender import Chain, Sender
from swarm_wire.errors import MailCode, MailRefused
from swarm_wire.names import OPERATOR

_log = logging.getLogger(__name__)

_CUT = "\n[cut]"
# JSON may spell one byte with six.
_SURE_TO_FIT_BYTES = MAX_MESSAGE_BYTES // 7


@dataclass
class Outbox:
    spec: Spec
    journal: Journal
    sender: Sender
    events: EventLog
    settings: LiveSettings
    stopped_chains: StoppedChains

    def __post_init__(self) -> None:
        self._replies_waiting = asyncio.Event()

    async def send(self, to: str, mail: Mail, turn: str | None) -> Receipt:
        """Raises `MailRefused`."""
        try:
            return await self.sender.send(to, mail, turn)
        except MailRefused as refusal:
            if refusal.code is MailCode.MAX_HOPS_EXCEEDED:
                self.stopped_chains.keep(to, mail, turn)
            raise

    def send_on_if_resumed(self) -> None:
        if self.stopped_chains.obey_the_operator():
            self._replies_waiting.set()

    def replies(
        self, turn: str, chain: Chain, taken: Sequence[Letter], text: str
    ) -> list[QueuedMail]:
        """One for each agent whose mail the turn took. A note or a blank answer gets none."""
        if not (self.spec.config.reply and text.strip()):
            return []
        askers = {
            letter.sender: letter.mail.id
            for letter in taken
            if letter.delivery and letter.sender != OPERATOR and letter.mail.mode is not Mode.NOTE
        }
        body, sender = self._fit(text), self.sender
        replies = [
            QueuedMail(to, turn, sender.compose(body, Mode.STEER, chain, "reply", to, answered))
            for to, answered in askers.items()
        ]
        return [reply for reply in replies if self._has_room(reply)]

    def send_replies(self) -> None:
        """Those that the journal has been given meanwhile."""
        self._replies_waiting.set()

    async def send_replies_forever(self) -> None:
        """Apart from the turns: two agents that each waited for room would wait for ever."""
        failures = 0
        while True:
            self._replies_waiting.clear()
            replies = self.journal.next_replies()
            if any([await self._settle(row, reply) for row, reply in replies.items()]):
                failures = 0
                continue
            failures += 1
            with anyio.move_on_after(backoff(failures, first=0.2, most=10) if replies else None):
                await self._replies_waiting.wait()

    def _has_room(self, reply: QueuedMail) -> bool:
        if self.journal.has_room_for_reply(reply.to):
            return True
        name = self.spec.name
        _log.warning("%s: dropped a reply, since %s reads none", name, reply.to)
        self.events.add_mail(EventType.DROPPED, name, reply.to, reply.mail, code="too_many_replies")
        return False

    async def _settle(self, row: int, reply: QueuedMail) -> bool:
        try:
            await self.send(reply.to, reply.mail, reply.turn)
        except MailRefused as refusal:
            if refusal.retryable:
                return False
        self.journal.reply_settled(row)
        return True

    def _fit(self, text: str) -> str:
        limit = self.settings.control.max_body_bytes or _SURE_TO_FIT_BYTES
        limit, raw = min(limit, _SURE_TO_FIT_BYTES), text.encode()
        if len(raw) <= limit:
            return text
        return raw[: max(limit - len(_CUT), 0)].decode(errors="ignore") + _CUT
