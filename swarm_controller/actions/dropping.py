"""Takes waiting mail out of its mailbox."""

from collections.abc import Collection
from itertools import groupby

import anyio

from swarm_controller.store import control_keys, jetstream
from swarm_controller.views.waiting_mail import WaitingMail, find_waiting_mail
from swarm_wire import agent_mail
from swarm_wire.agent_events import EventType
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.link import Link
from swarm_wire.client.streams import JetStreamError
from swarm_wire.errors import SwarmError
from swarm_wire.names import listed


async def drop(
    link: Link, events: EventLog, agents: list[str], ids: Collection[str] | None
) -> list[WaitingMail]:
    """With no `ids`, all of those agents'. If one of the ids is not waiting, it drops none."""
    waiting = await find_waiting_mail(link, agents, None)
    doomed = [one for one in waiting if ids is None or one.id in ids]
    if unknown := set(ids or ()) - {one.id for one in doomed}:
        problem = f"no waiting mail has the id {listed(one[:80] for one in unknown)}"
        raise SwarmError(problem, "it may have been handled; see `swarm-controller mail list`")
    for agent, its_mail in groupby(doomed, lambda one: one.agent):
        # The agent holds a copy, so Ctrl-C must not come between the two steps.
        with anyio.CancelScope(shield=True):
            try:
                for one in its_mail:
                    await _delete(link, events, one)
            finally:
                await control_keys.keep_books(link, agent, lambda now: {"drops": now.drops + 1})
    return doomed


async def _delete(link: Link, events: EventLog, mail: WaitingMail) -> None:
    stream = agent_mail.stream(mail.agent)
    try:
        await jetstream.delete_message(link, stream, mail.place)
    except JetStreamError:
        if await jetstream.get(link, stream, seq=mail.place):  # Or its turn has just ended.
            raise
    about = {"message_id": mail.id, "sender": mail.sender, "to": mail.agent}
    events.add(EventType.DROPPED, code="by_operator", **about)
