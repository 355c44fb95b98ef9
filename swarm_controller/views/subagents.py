"""An agent's tree of subagents, as it last published it."""

from contextlib import suppress

from swarm_controller.store import jetstream
from swarm_wire.agent_subagents import STREAM, Subagent, Tree, subject
from swarm_wire.client.link import Link
from swarm_wire.codec import decode
from swarm_wire.errors import Undecodable


async def read_subagents(link: Link, agent: str) -> list[Subagent]:
    if stored := await jetstream.get(link, STREAM, last_by_subj=subject(agent)):
        with suppress(Undecodable):
            return decode(stored.data, Tree).subagents
    return []
