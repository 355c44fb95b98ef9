"""Mail that an agent gave up on."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from swarm_controller.store import jetstream
from swarm_wire import agent_dead, agent_mail
from swarm_wire.agent_dead import DeadLetter
from swarm_wire.agent_mail import Mail
from swarm_wire.client.link import Link
from swarm_wire.client.streams import Stored
from swarm_wire.codec import decode
from swarm_wire.errors import SwarmError, Undecodable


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


async def find_dead_letters(
    link: Link, agents: list[str] | None, most: int | None = None
) -> list[DeadMail]:
    """The oldest first."""
    found: list[DeadMail] = []
    for agent in agents or ["*"]:
        own = 0
        async for stored in jetstream.walk(link, agent_dead.STREAM, agent_dead.subject(agent)):
            found.append(_open(stored))
            if (own := own + 1) == most:
                break
    return sorted(found, key=lambda dead: dead.id)[:most]


async def get_dead_letter(link: Link, number: int) -> DeadMail:
    stored = (
        await jetstream.get(link, agent_dead.STREAM, seq=number) if 0 < number < 2**63 else None
    )
    if stored is None:
        raise SwarmError(f"there is no dead letter {number}", "see `dead-letters list`")
    return _open(stored)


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
