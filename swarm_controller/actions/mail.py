"""The operator's mail, and waiting for the answer to it."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import anyio
from msgspec.structs import replace

from swarm_controller.store import jetstream, mailboxes, selection
from swarm_controller.store.directory import DirectoryReader
from swarm_controller.views.answers import AnswerFinder
from swarm_controller.views.dead_letters import find_dead_letters
from swarm_wire import agent_answer, agent_control, agent_mail, limits
from swarm_wire.agent_answer import Answer
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import Mail, Mode, Origin, Receipt
from swarm_wire.agent_state import Header, TurnState
from swarm_wire.client.batches import Batches
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.link import Link
from swarm_wire.client.posting import post
from swarm_wire.codec import decode
from swarm_wire.errors import BrokerAway, SwarmError, Undecodable
from swarm_wire.names import OPERATOR

if TYPE_CHECKING:
    from nats.aio.msg import Msg

_POLL_SECONDS = 0.5
_LATEST = 32
"""How many answers a keyed send looks through. The agent drops an older repeat by itself."""


class NoAnswer(SwarmError):
    """The mail was stored, but there is no answer to give."""


@dataclass
class OperatorMail:
    link: Link
    reader: DirectoryReader
    events: EventLog
    secret: str = field(repr=False)

    def __post_init__(self) -> None:
        self._answers = AnswerFinder(self.link)
        self._batches = Batches(self.link, self.reader)

    async def send(
        self,
        to: str,
        body: str,
        mode: Mode,
        origin: Origin,
        key: str | None,
        *,
        alone: bool,
        may_be_long: bool,
    ) -> Receipt:
        message_id = agent_mail.message_id(self.secret, to, key or secrets.token_hex(12))
        mail = Mail(message_id, body, mode, 0, origin, alone)

        async def check_route(to: str, afresh: bool) -> None:
            directory = self.reader.last_directory
            if afresh or directory is None or to not in directory.agents:
                selection.known(to, (await self.reader.directory()).agents)

        await check_route(to, afresh=False)
        state = await self.reader.recipient_state(to)
        with self.events.logging_refusal(OPERATOR, to, mail):
            control = await mailboxes.read_control(self.link, agent_control.TEMPLATE_KEY)
            mail = replace(mail, as_file=may_be_long and limits.goes_as_a_file(body, control))
            limits.check_body(body, control, as_file=mail.as_file)
            # The broker forgets ids sooner than it forgets answers.
            answered = key is not None and await self._answers.find(to, message_id, _LATEST)
            duplicate = bool(answered) or await post(self._batches, OPERATOR, to, mail, check_route)
        if not duplicate:
            self.events.add_mail(EventType.ACCEPTED, OPERATOR, to, mail)
        return Receipt(message_id, mode, state, duplicate)

    async def answer_to(
        self, agent: str, receipt: Receipt, on_wait: Callable[[Header], None] | None
    ) -> Answer:
        heard: list[Answer] = []
        arrived = asyncio.Event()

        async def on_answer(message: "Msg") -> None:
            if answer := _if_it_answers(message.data, receipt.message_id):
                heard.append(answer)
                arrived.set()

        async with self.link.subscribed(agent_answer.subject(agent), on_answer):
            waited = False
            while not heard:
                try:
                    # An agent stores its answer or dead letter before it lets the mail go.
                    if not await self._in_mailbox(agent, receipt):
                        return heard[0] if heard else await self._outcome(agent, receipt)
                    if on_wait and waited:
                        await jetstream.sync_clock(self.link)
                        on_wait(await self.reader.header(agent))
                except BrokerAway:
                    if on_wait:
                        on_wait(Header(agent, TurnState.OFFLINE, reason="the broker is away"))
                with anyio.move_on_after(_POLL_SECONDS):
                    await arrived.wait()
                waited = True
        return heard[0]

    async def _in_mailbox(self, agent: str, receipt: Receipt) -> bool:
        subject = agent_mail.operator_subject(agent, receipt.mode.kind, receipt.message_id)
        return bool(await jetstream.get(self.link, agent_mail.stream(agent), last_by_subj=subject))

    async def _outcome(self, agent: str, receipt: Receipt) -> Answer:
        if answer := await self._answers.find(agent, receipt.message_id):
            return answer
        for dead in await find_dead_letters(self.link, [agent]):
            if dead.message_id == receipt.message_id:
                raise NoAnswer(f"the message is dead letter {dead.id} of {agent}: {dead.reason}")
        raise NoAnswer(
            f"the message has left the mailbox of {agent} and no answer to it is kept",
            f"see `swarm-controller logs {agent}`",
        )


def _if_it_answers(payload: bytes, message_id: str) -> Answer | None:
    with suppress(Undecodable):
        answer = decode(payload, Answer)
        if message_id in answer.mail:
            return answer
    return None
