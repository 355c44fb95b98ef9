"""What leaves the agent: its answers, its mail, and with `--reply` its answers as mail."""

import asyncio
import logging
from collections.abc import Sequence

import anyio

from hive_agent.inbox import Letter
from hive_agent.journal import Reply
from hive_agent.parts import Parts
from hive_agent.stopped_chains import StoppedChains
from swarm_host.backoff import backoff
from swarm_wire import agent_answer
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import MAX_MESSAGE_BYTES, Mail, Mode, Receipt
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.sender import Chain
from swarm_wire.client.streams import JetStreamError, store
from swarm_wire.codec import encode
from swarm_wire.errors import BrokerAway, MailCode, MailRefused
from swarm_wire.names import OPERATOR

_log = logging.getLogger(__name__)

_CUT = "\n[cut]"
# JSON may spell one byte with six.
_SURE_TO_FIT_BYTES = MAX_MESSAGE_BYTES // 7


class Outbox:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._journal = parts.journal
        self._replies_waiting = asyncio.Event()
        self.stopped_chains = StoppedChains(parts)
        parts.progress.on_succession.append(self.stopped_chains.drop)

    async def send(self, to: str, mail: Mail, turn: str | None) -> Receipt:
        """Raises `MailRefused`."""
        try:
            return await self._parts.sender.send(to, mail, turn)
        except MailRefused as refusal:
            if refusal.code is MailCode.MAX_HOPS_EXCEEDED:
                self.stopped_chains.keep(to, mail, turn)
            raise

    def send_on_if_resumed(self) -> None:
        if self.stopped_chains.obey_the_operator():
            self._replies_waiting.set()

    def replies(self, turn: str, chain: Chain, taken: Sequence[Letter], text: str) -> list[Reply]:
        """One for each agent whose mail the turn took. A note or a blank answer gets none."""
        if not (self._parts.spec.config.reply and text.strip()):
            return []
        askers = {
            letter.sender: letter.mail.id
            for letter in taken
            if letter.delivery and letter.sender != OPERATOR and letter.mail.mode is not Mode.NOTE
        }
        body, sender = self._fit(text), self._parts.sender
        replies = [
            Reply(to, turn, sender.compose(body, Mode.STEER, chain, "reply", to, answered))
            for to, answered in askers.items()
        ]
        return [reply for reply in replies if self._has_room(reply)]

    async def flush(self) -> None:
        """Returns once the broker has the answer of the last turn that the journal has."""
        self._replies_waiting.set()
        if self._journal.unstored_answer():
            # Whoever sees the answer can count on its cost and its schedule marks being stored.
            await self._parts.progress.flush()
        # Read again, since that may have shown the journal to be a removed agent's.
        if (answer := self._journal.unstored_answer()) is None:
            return
        subject = agent_answer.subject(self._parts.spec.name)
        once = {"Nats-Msg-Id": self._parts.sender.message_id("answer", answer.turn)}
        failures = 0
        while True:
            try:
                await store(self._parts.link, subject, encode(answer), once)
                break
            except (BrokerAway, JetStreamError) as error:
                if isinstance(error, JetStreamError):
                    text, mend = f"cannot store an answer: {error}", "run `doctor`"
                    self._parts.alerts.set("answer", Alert(AlertCode.BROKER_REFUSES, text, mend))
                failures += 1
                await anyio.sleep(backoff(failures, first=0.1, most=1))
        self._journal.answer_stored()
        self._parts.alerts.set("answer")

    async def send_replies_forever(self) -> None:
        """Apart from the turns: two agents that each waited for room would wait for ever."""
        failures = 0
        while True:
            self._replies_waiting.clear()
            replies = self._journal.next_replies()
            if any([await self._settle(row, reply) for row, reply in replies.items()]):
                failures = 0
                continue
            failures += 1
            with anyio.move_on_after(backoff(failures, first=0.2, most=10) if replies else None):
                await self._replies_waiting.wait()

    def _has_room(self, reply: Reply) -> bool:
        if self._journal.has_room_for_reply(reply.to):
            return True
        name = self._parts.spec.name
        _log.warning("%s: dropped a reply, since %s reads none", name, reply.to)
        self._parts.events.add_mail(
            EventType.DROPPED, name, reply.to, reply.mail, code="too_many_replies"
        )
        return False

    async def _settle(self, row: int, reply: Reply) -> bool:
        try:
            await self.send(reply.to, reply.mail, reply.turn)
        except MailRefused as refusal:
            if refusal.retryable:
                return False
        self._journal.reply_settled(row)
        return True

    def _fit(self, text: str) -> str:
        limit = self._parts.settings.control.value.max_body_bytes or _SURE_TO_FIT_BYTES
        limit, raw = min(limit, _SURE_TO_FIT_BYTES), text.encode()
        if len(raw) <= limit:
            return text
        return raw[: max(limit - len(_CUT), 0)].decode(errors="ignore") + _CUT
