"""Sends a dead letter again, or drops it."""

import msgspec

from swarm_controller.store import jetstream, selection
from swarm_controller.store.directory import DirectoryReader
from swarm_controller.views.dead_letters import get_dead_letter
from swarm_wire import agent_dead
from swarm_wire.agent_events import EventType
from swarm_wire.client.batches import Batches
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.link import Link
from swarm_wire.client.posting import post
from swarm_wire.errors import SwarmError
from swarm_wire.names import OPERATOR, is_name


async def replay(link: Link, reader: DirectoryReader, events: EventLog, number: int) -> str:
    dead = await get_dead_letter(link, number)
    if dead.mail is None or not (is_name(dead.sender) or dead.sender == OPERATOR):
        raise SwarmError(f"dead letter {number} is not valid mail", "`show` it, then `drop` it")
    # The recipient remembers the old id as done with. The new one is the same on a second try.
    mail = msgspec.structs.replace(dead.mail, id=f"{dead.mail.id[:24]}-r{number}", replayed=True)

    async def check_route(to: str, _: bool) -> None:
        selection.known(to, (await reader.directory()).agents)

    await post(Batches(link, reader), dead.sender, dead.agent, mail, check_route)
    events.add_mail(EventType.ACCEPTED, dead.sender, dead.agent, mail, code="replayed")
    await jetstream.delete_message(link, agent_dead.STREAM, number)
    return mail.id


async def drop(link: Link, events: EventLog, number: int) -> None:
    dead = await get_dead_letter(link, number)
    await jetstream.delete_message(link, agent_dead.STREAM, number)
    events.add(
        EventType.DROPPED,
        message_id=dead.message_id,
        sender=dead.sender,
        to=dead.agent,
        code="by_operator",
    )
