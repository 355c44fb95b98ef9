"""Mail that an agent gave up on: reading it, sending it again and dropping it."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from swarm_controller import jetstream, selection
from swarm_controller.roster import Roster
from swarm_wire import agent_dead, agent_mail
from swarm_wire.agent_dead import DeadLetter
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import Mail
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.link import Link
from swarm_wire.client.posting import post
from swarm_wire.client.streams import Stored
from swarm_wire.codec import decode
from swarm_wire.errors import SwarmError, Undecodable
from swarm_wire.names import OPERATOR, is_name


@dataclass(frozen=True)
class DeadMail:
    id: int
    agent: str
    at: datetime
    sender: str
    reason: str
    payload: bytes
    mail: Mail | None
    """None if the payload is not valid mail."""

    @property
    def message_id(self) -> str | None:
        return self.mail.id if self.mail else None

    @property
    def text(self) -> str:
        return self.mail.body if self.mail else self.payload.decode(errors="backslashreplace")

    def to_json(self) -> dict[str, Any]:
        about = {"id": self.id, "agent": self.agent, "from": self.sender, "at": self.at}
        content = {"mail": self.mail} if self.mail else {"payload": self.payload}
        flat: dict[str, Any] = msgspec.to_builtins(about | {"reason": self.reason} | content)
        return flat


async def find(link: Link, agents: list[str] | None, most: int | None = None) -> list[DeadMail]:
    """The oldest first."""
    found: list[DeadMail] = []
    for agent in agents or ["*"]:
        own = 0
        async for stored in jetstream.walk(link, agent_dead.STREAM, agent_dead.subject(agent)):
            found.append(_open(stored))
            if (own := own + 1) == most:
                break
    return sorted(found, key=lambda dead: dead.id)[:most]


async def get(link: Link, number: int) -> DeadMail:
    stored = (
        await jetstream.get(link, agent_dead.STREAM, seq=number) if 0 < number < 2**63 else None
    )
    if stored is None:
        raise SwarmError(f"there is no dead letter {number}; see `dead-letters list`")
    return _open(stored)


async def replay(link: Link, roster: Roster, events: EventLog, number: int) -> str:
    dead = await get(link, number)
    if dead.mail is None or not (is_name(dead.sender) or dead.sender == OPERATOR):
        raise SwarmError(f"dead letter {number} is not valid mail; `show` it, then `drop` it")
    # The recipient remembers the old id as done with. The new one is the same on a second try.
    mail = msgspec.structs.replace(dead.mail, id=f"{dead.mail.id[:24]}-r{number}")

    async def check_route(to: str, _: bool) -> None:
        selection.known(to, (await roster.directory()).agents)

    await post(link, dead.sender, dead.agent, mail, check_route)
    events.add_mail(EventType.ACCEPTED, dead.sender, dead.agent, mail, code="replayed")
    await jetstream.delete_message(link, agent_dead.STREAM, number)
    return mail.id


async def drop(link: Link, events: EventLog, number: int) -> None:
    dead = await get(link, number)
    await jetstream.delete_message(link, agent_dead.STREAM, number)
    events.add(
        EventType.DROPPED,
        message_id=dead.message_id,
        sender=dead.sender,
        to=dead.agent,
        code="by_operator",
    )


def _open(stored: Stored) -> DeadMail:
    try:
        letter = decode(stored.data, DeadLetter)
    except Undecodable as error:
        letter = DeadLetter("", stored.data, f"the dead letter itself does not decode: {error}")
    sender, kind = agent_mail.sender_and_kind(letter.subject)
    mail = None
    with suppress(Undecodable):
        content = agent_mail.decode_content(kind, letter.payload)
        mail = content if isinstance(content, Mail) else None
    agent = stored.subject.partition(".")[2]
    return DeadMail(stored.seq, agent, stored.when, sender, letter.reason, letter.payload, mail)
