"""Buries mail that no turn can handle, apart from the turns, so that other mail goes on."""

import asyncio
import logging
from dataclasses import dataclass

import anyio
from msgspec.structs import replace

from hive_agent.core.journal import Journal
from hive_agent.mail.inbox import Letter
from hive_agent.state.alerts import Alerts
from swarm_wire import agent_mail
from swarm_wire.agent_events import EventType
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.mailbox import Delivery, Mailbox
from swarm_wire.codec import encode
from swarm_wire.errors import SwarmError
from swarm_wire.names import OPERATOR

_log = logging.getLogger(__name__)

_RETRY_SECONDS = 2


@dataclass
class DeadLetters:
    agent: str
    journal: Journal
    mailbox: Mailbox
    events: EventLog
    alerts: Alerts

    def __post_init__(self) -> None:
        self._doomed: dict[Letter | Delivery, str] = {}
        self._any_doomed = asyncio.Event()

    def add(self, mail: Letter | Delivery, reason: str) -> None:
        self._doomed[mail] = reason
        self._any_doomed.set()

    async def bury_forever(self) -> None:
        while True:
            await self._any_doomed.wait()
            try:
                while self._doomed:
                    mail, reason = next(iter(self._doomed.items()))
                    await self._bury(mail, reason)
                    del self._doomed[mail]
            except SwarmError as error:
                text, mend = f"cannot store a dead letter ({error})", "replay or drop some"
                self.alerts.set("dead letters", Alert(AlertCode.BROKER_REFUSES, text, mend))
                await anyio.sleep(_RETRY_SECONDS)
            else:
                self._any_doomed.clear()
                self.alerts.set("dead letters")

    async def _bury(self, doomed: Letter | Delivery, reason: str) -> None:
        name = self.agent
        delivery = doomed if isinstance(doomed, Delivery) else doomed.delivery
        if delivery and not self.mailbox.claim(delivery):
            return
        if isinstance(doomed, Letter):
            await self.mailbox.bury(delivery or self._as_delivery(doomed), reason)
        else:
            await self.mailbox.bury(doomed, reason)
        with self.journal.transaction():
            self.journal.mark_done(doomed.key)
            if isinstance(doomed, Letter):
                doomed.forget()
        if delivery:
            await self.mailbox.ack(delivery)
        message_id = doomed.mail.id if isinstance(doomed, Letter) else None
        self.events.add(
            EventType.DEAD, message_id=message_id, sender=doomed.sender, to=name, text=reason
        )
        _log.warning("%s: dead letter from %s: %s", name, doomed.sender, reason)

    def _as_delivery(self, letter: Letter) -> Delivery:
        """Local mail in a form that can be replayed. A subagent's handle is no sender there."""
        name = self.agent
        body = "\n\n".join(filter(None, (letter.notice, letter.mail.body)))
        mail = replace(letter.mail, body=body)
        subject = agent_mail.subject_for(
            name, OPERATOR if letter.sender == OPERATOR else name, mail
        )
        return Delivery((0, int(letter.at.timestamp() * 1e9)), subject, encode(mail), "")
