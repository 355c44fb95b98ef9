"""Reads the agents' events."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from datetime import timedelta

from swarm_controller.store import following
from swarm_wire.agent_events import STREAM, Event, subject
from swarm_wire.agent_transcript import segment_in
from swarm_wire.client.link import Link
from swarm_wire.names import OPERATOR


@dataclass(frozen=True)
class LogEntry:
    agent: str
    """Who logged it: an agent, or `operator`."""
    event: Event


async def read(
    link: Link, agents: list[str] | None, since: timedelta, *, follow: bool
) -> AsyncGenerator[LogEntry, None]:
    """Of the operator's events, only those about `agents`."""
    subjects = [subject(name) for name in ([*agents, OPERATOR] if agents else ["*"])]
    async with aclosing(following.read(link, STREAM, subjects, since, follow=follow)) as batches:
        async for batch in batches:
            agent = batch.subject.partition(".")[2]
            for event in segment_in(batch.data).events:
                is_about_them = agent != OPERATOR or not agents or event.to in agents
                if is_about_them and batch.is_due(event.at):
                    yield LogEntry(agent, event)
