"""Raises an alert for mail that the broker has lost."""

import asyncio
import logging

import anyio

from swarm_controller.store import control_keys
from swarm_controller.views.lost_mail import find_lost_mail
from swarm_wire.agent_events import Event, EventType
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.link import Link
from swarm_wire.errors import SwarmError

_log = logging.getLogger(__name__)

_RETRY_SECONDS = 2


async def report_forever(link: Link, events: EventLog) -> None:
    """Looks after each connection, since files are damaged while a broker is down."""
    connected = asyncio.Event()
    connected.set()
    link.on_connect(connected.set)
    while True:
        await connected.wait()
        connected.clear()
        try:
            for agent, lost in (await find_lost_mail(link)).items():
                await _report(link, events, agent, lost)
        except SwarmError as error:
            _log.debug("cannot look for lost mail: %s", error)
            await anyio.sleep(_RETRY_SECONDS)
            connected.set()


async def _report(link: Link, events: EventLog, agent: str, lost: list[Event]) -> None:
    _log.warning("the broker has lost %d message(s) to %s; see `status`", len(lost), agent)
    await control_keys.keep_books(link, agent, lambda now: {"mail_lost": now.mail_lost + len(lost)})
    for one in lost:  # Which is an end, so the next look passes it by.
        about = {"message_id": one.message_id, "sender": one.sender, "to": agent, "text": one.text}
        events.add(EventType.DROPPED, code="lost", **about)
