"""Reads the figures of turns."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, suppress
from datetime import timedelta

from swarm_controller.store import following
from swarm_wire.agent_turns import STREAM, TurnRecord, TurnRecords, subject
from swarm_wire.client.link import Link
from swarm_wire.codec import decode
from swarm_wire.errors import Undecodable

_MAX_FILTERS = 100


async def read(
    link: Link, agents: list[str] | None, since: timedelta
) -> AsyncGenerator[tuple[str, TurnRecord], None]:
    """Those that were stored in that time, each once, with its agent."""
    wanted, seen = set(agents or ()), set[tuple[str, str]]()
    subjects = list(map(subject, agents if agents and len(agents) <= _MAX_FILTERS else ["*"]))
    async with aclosing(following.read(link, STREAM, subjects, since, follow=False)) as batches:
        async for batch in batches:
            for agent, turn in records_in(batch.subject, batch.data):
                if (agents is None or agent in wanted) and (agent, turn.id) not in seen:
                    seen.add((agent, turn.id))
                    yield agent, turn


def records_in(subject: str, data: bytes) -> Iterator[tuple[str, TurnRecord]]:
    with suppress(Undecodable):  # One agent's nonsense must not hide the others.
        yield from ((subject.partition(".")[2], one) for one in decode(data, TurnRecords).turns)
