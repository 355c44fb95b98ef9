"""The mail that is in agents' mailboxes."""

from datetime import datetime

import msgspec

from swarm_controller.store import jetstream
from swarm_wire import agent_mail
from swarm_wire.agent_mail import Mail, Mode, Origin
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.client.mailbox import Delivery


class WaitingMail(msgspec.Struct, frozen=True):
    id: str
    agent: str
    sender: str = msgspec.field(name="from")
    body: str
    mode: Mode
    at: datetime
    guest: bool
    place: int
    """In its mailbox."""


async def find_waiting_mail(link: Link, agents: list[str], most: int | None) -> list[WaitingMail]:
    """The oldest `most` of each agent, with what a running turn has taken."""

    async def of(agent: str) -> list[WaitingMail]:
        found: list[WaitingMail] = []
        stream, subject = agent_mail.stream(agent), agent_mail.subject(agent, "*", ">")
        async for stored in jetstream.walk(link, stream, subject):
            delivery = Delivery((stored.seq, 0), stored.subject, stored.data, "")
            if isinstance(mail := delivery.content, Mail):
                guest = mail.origin is Origin.GUEST
                about = (mail.id, agent, delivery.sender, mail.body, mail.mode, stored.when)
                found.append(WaitingMail(*about, guest, stored.seq))
            if len(found) == most:
                break
        return found

    return [one for some in await fan_out(of, agents) for one in some]
