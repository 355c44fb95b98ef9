"""Asking a peer, and waiting for its answer."""

import asyncio
import secrets
from dataclasses import dataclass

import anyio

from hive_agent.state.settings import LiveSettings
from swarm_wire import agent_mail
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import Ask, AskAnswer
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.mailbox import Delivery, Mailbox
from swarm_wire.client.sender import Sender
from swarm_wire.errors import MailCode, MailRefused


@dataclass
class PeerAsks:
    agent: str
    sender: Sender
    mailbox: Mailbox
    events: EventLog
    settings: LiveSettings

    def __post_init__(self) -> None:
        self._open: dict[tuple[str, str], asyncio.Future[AskAnswer]] = {}

    async def ask(self, peer: str, question: str, turn: str | None) -> AskAnswer | None:
        """None if the deadline passes first. Raises `MailRefused`."""
        ask = Ask(secrets.token_hex(12), question, agent_mail.ASK_DEADLINE_SECONDS)
        answered = self._open[peer, ask.id] = asyncio.Future[AskAnswer]()
        try:
            with anyio.move_on_after(ask.deadline_seconds):
                self._check_room_for_the_answer()
                await self.sender.post(peer, ask, turn)
                while not (await asyncio.wait([answered], timeout=1))[0]:
                    self._check_room_for_the_answer()
                return answered.result()
            return None
        finally:
            del self._open[peer, ask.id]

    def _check_room_for_the_answer(self) -> None:
        """The inbox cannot drain while this turn waits."""
        if 0 < self.settings.control.max_pending <= self.mailbox.unacked:
            advice = "Your own inbox is full, so no answer can reach you. End your turn first."
            raise MailRefused(MailCode.INBOX_FULL, advice)

    async def on_answer(self, delivery: Delivery, answer: AskAnswer) -> None:
        waiter = self._open.get((delivery.sender, answer.ask))
        if waiter and not waiter.done():
            waiter.set_result(answer)
            event, code = EventType.HANDLED, str(answer.outcome)
        else:
            event, code = EventType.DROPPED, "late"
        self.events.add_mail(event, delivery.sender, self.agent, answer, code=code)
        await self.mailbox.ack(delivery)
