"""Finds mail that the broker accepted and then lost, as it does when a file of its is damaged.

After a crash the broker itself keeps no trace of such mail. But each sender logs what was accepted,
in another stream. So mail is lost if it was accepted, is not in its mailbox, and came to no end.
"""

from collections import defaultdict
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import timedelta

import anyio

from swarm_controller.store import jetstream
from swarm_controller.store.directory import DirectoryReader
from swarm_controller.views import answers, logs
from swarm_controller.views.dead_letters import find_dead_letters
from swarm_wire import agent_events, agent_mail
from swarm_wire.agent_events import Event, EventType
from swarm_wire.agent_mail import Mode
from swarm_wire.client.link import Link
from swarm_wire.client.mailbox import Delivery
from swarm_wire.client.recent import Recent
from swarm_wire.names import OPERATOR, is_name

_ENDS = (EventType.HANDLED, EventType.DEAD, EventType.DROPPED)
_MAX_OPEN = 100_000
_EVENTS_LAG_SECONDS = 3
"""How long a recipient may take to store the event for mail that it has let go."""
_OUT_OF_ORDER = timedelta(minutes=10)


@dataclass
class _History:
    open: dict[str, list[Event]] = field(default_factory=lambda: defaultdict(list))
    """By recipient, the `accepted` events that nothing has followed."""
    logging: set[str] = field(default_factory=set)
    """The agents that log events at all."""


async def find_lost_mail(link: Link) -> dict[str, list[Event]]:
    """By recipient, the event with which each was accepted."""
    history, reader = await _read_history(link), DirectoryReader(link)
    awaiting = history.open.keys() & (await reader.directory()).agents.keys()
    # Our runtime names its harness, and logs events even if it has had none to log so far.
    logging = {
        one for one in awaiting if one in history.logging or (await reader.header(one)).harness
    }
    missing = {
        agent: await _missing(link, agent, history.open[agent], logs_events=agent in logging)
        for agent in sorted(awaiting)
    }
    if any(missing[agent] for agent in logging):
        await anyio.sleep(_EVENTS_LAG_SECONDS)
        history = await _read_history(link)
    lost = {agent: [e for e in missing[agent] if e in history.open[agent]] for agent in missing}
    return {agent: events for agent, events in lost.items() if events}


async def _read_history(link: Link) -> _History:
    accepted: Recent[tuple[str, str], Event] = Recent(_MAX_OPEN)
    ended_first: Recent[tuple[str, str], None] = Recent(_MAX_OPEN)
    history, oldest = _History(), None
    all_of_it = timedelta(seconds=agent_events.MAX_AGE_SECONDS)
    async with aclosing(logs.read(link, None, all_of_it, follow=False)) as entries:
        async for entry in entries:
            history.logging.add(entry.agent)
            event = entry.event
            if not (event.to and event.message_id and event.at.tzinfo):
                continue
            oldest, key = oldest or event.at, (event.to, event.message_id)
            if event.event in _ENDS and entry.agent in (event.to, OPERATOR):
                if accepted.pop(key, None) is None:
                    ended_first[key] = None
            elif _is_stored_mail(event, entry.agent) and key not in ended_first:
                accepted[key] = event
    info = await jetstream.stream_info(link, agent_events.STREAM)
    evicted = info is not None and info.state.first_seq > 1
    for (to, _), event in accepted.items():
        # At the old end of the history, the event for its end may be the one that has gone.
        if not (evicted and oldest and event.at - oldest < _OUT_OF_ORDER):
            history.open[to].append(event)
    return history


def _is_stored_mail(event: Event, logged_by: str) -> bool:
    """Not an ask, and not mail between subagents."""
    return (
        event.event == EventType.ACCEPTED
        and event.mode in tuple(Mode)
        and logged_by in (event.sender, OPERATOR)
        and is_name(event.to or "")
    )


async def _missing(
    link: Link, agent: str, accepted: list[Event], *, logs_events: bool
) -> list[Event]:
    stream = agent_mail.stream(agent)
    info = await jetstream.stream_info(link, stream)
    if info is None or info.created is None:
        return []
    # What is older than the mailbox was for an earlier agent of that name.
    unseen = {one.message_id: one for one in accepted if one.at >= info.created}
    async for stored in jetstream.walk(link, stream, agent_mail.subject(agent, "*", ">")):
        unseen.pop(Delivery((stored.seq, 0), stored.subject, stored.data, "").key[1], None)
    if not unseen or not (logs_events or await jetstream.has_never_delivered(link, stream)):
        return []  # A client of somebody else's making may take mail without a word.
    # An agent that crashes loses its last events, but has stored these before it lets mail go.
    ended = {dead.message_id for dead in await find_dead_letters(link, [agent])}
    async for _, answer in answers.newest_first(link, agent):
        ended.update(answer.mail)
    return [event for message_id, event in unseen.items() if message_id not in ended]
