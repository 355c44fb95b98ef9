"""Sorts what the mailbox delivers: mail waits for a turn, and what no turn can handle is buried."""

import asyncio
import logging
from collections.abc import Iterable
from dataclasses import dataclass

import anyio

from hive_agent.asks import Asks
from hive_agent.parts import Parts
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import Ask, AskAnswer, Mail
from swarm_wire.client.mailbox import Delivery, MailKey
from swarm_wire.errors import SwarmError, Undecodable

_log = logging.getLogger(__name__)

MAX_ATTEMPTS = 3
_BURY_RETRY_SECONDS = 2


@dataclass(eq=False)
class Letter:
    """Mail that is waiting for a turn, or is in one."""

    delivery: Delivery
    mail: Mail
    attempts: int = 0
    earlier_turns: tuple[str, ...] = ()
    taken: bool = False

    @property
    def sender(self) -> str:
        return self.delivery.sender

    @property
    def key(self) -> MailKey:
        return self.delivery.key


class Inbox:
    def __init__(self, parts: Parts, asks: Asks) -> None:
        self._parts = parts
        self._mailbox = parts.mailbox
        self._asks = asks
        self._letters: dict[MailKey, Letter] = {}
        self._doomed: dict[Delivery, str] = {}
        self._any_doomed = asyncio.Event()
        self.changed = asyncio.Event()

    def waiting(self) -> list[Letter]:
        """Nothing while the broker is away: by then the mail may be another hive's to handle."""
        if not self._mailbox.settled:
            return []
        for letter in list(self._letters.values()):
            if not (letter.taken or self._mailbox.claim(letter.delivery)):
                del self._letters[letter.key]
        letters = (letter for letter in self._letters.values() if not letter.taken)
        return sorted(letters, key=lambda letter: letter.delivery.position)

    def put_back(self, letters: Iterable[Letter]) -> None:
        """For mail that is new, or whose turn did not handle it."""
        for letter in letters:
            past = self._parts.journal.past(letter.key)
            letter.attempts, letter.earlier_turns, letter.taken = past.attempts, past.turns, False
            if past.attempts < MAX_ATTEMPTS:
                self._letters[letter.key] = letter
            else:
                self._letters.pop(letter.key, None)
                why = past.failure or "the agent died in mid-turn"
                self._doom(letter.delivery, f"{past.attempts} turns failed; last: {why}")

    async def let_go(self, letters: Iterable[Letter]) -> None:
        for letter in letters:
            del self._letters[letter.key]
            await self._mailbox.ack(letter.delivery)

    async def sort_forever(self) -> None:
        while True:
            for delivery in await self._mailbox.receive():
                await self._sort(delivery)
            self.changed.set()

    async def bury_forever(self) -> None:
        """Apart from the turns, so that mail goes on even while no dead letter can be stored."""
        while True:
            await self._any_doomed.wait()
            try:
                while self._doomed:
                    await self._bury(next(iter(self._doomed)))
            except SwarmError as error:
                problem = f"cannot store a dead letter ({error}); replay or drop some"
                await self._parts.presence.notice("dead letters", problem)
                await anyio.sleep(_BURY_RETRY_SECONDS)
            else:
                self._any_doomed.clear()
                await self._parts.presence.notice("dead letters", None)

    async def _sort(self, delivery: Delivery) -> None:
        content, name = delivery.content, self._parts.spec.name
        if isinstance(content, Undecodable):
            self._doom(delivery, str(content))
        elif self._parts.journal.past(delivery.key).done:
            self._parts.events.add_mail(
                EventType.DROPPED, delivery.sender, name, content, code="duplicate"
            )
            await self._mailbox.ack(delivery)
        elif isinstance(content, Ask):
            self._asks.on_ask(delivery, content)
        elif isinstance(content, AskAnswer):
            await self._asks.on_answer(delivery, content)
        else:
            self.put_back([Letter(delivery, content)])

    def _doom(self, delivery: Delivery, reason: str) -> None:
        self._doomed[delivery] = reason
        self._any_doomed.set()

    async def _bury(self, delivery: Delivery) -> None:
        reason, name = self._doomed[delivery], self._parts.spec.name
        if self._mailbox.claim(delivery):
            await self._mailbox.bury(delivery, reason)
            self._parts.journal.mark_done(delivery.key)
            await self._mailbox.ack(delivery)
            self._parts.events.add(
                EventType.DEAD,
                message_id=getattr(delivery.content, "id", None),
                sender=delivery.sender,
                to=name,
                text=reason,
            )
            _log.warning("%s: dead letter from %s: %s", name, delivery.sender, reason)
        del self._doomed[delivery]
