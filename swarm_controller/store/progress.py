"""Reads what agents keep in `agent-progress`."""

from contextlib import suppress
from datetime import datetime

from swarm_controller.store import jetstream
from swarm_wire import agent_progress
from swarm_wire.agent_progress import Progress
from swarm_wire.client.directory import NotSetUp
from swarm_wire.client.link import Link
from swarm_wire.codec import decode
from swarm_wire.errors import Undecodable


async def now(link: Link) -> datetime:
    """By the broker's clock, which is the one that agents keep."""
    if await jetstream.stream_info(link, agent_progress.STREAM) is None:
        raise NotSetUp
    return link.now()


async def read(link: Link, agent: str) -> Progress:
    subject = agent_progress.subject(agent)
    if stored := await jetstream.last(link, agent_progress.STREAM, subject):
        with suppress(Undecodable):  # One agent's nonsense must not hide the others.
            return decode(stored.data, Progress)
    return Progress()
