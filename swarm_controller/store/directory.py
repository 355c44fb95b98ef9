"""The directory and the headers, as the controller reads them."""

from swarm_controller.store import buckets, jetstream
from swarm_wire import agent_subagents, swarm_directory
from swarm_wire.agent_state import NEVER_RAN, Header, TurnState
from swarm_wire.client import directory
from swarm_wire.client.directory import StoredHeader
from swarm_wire.client.streams import Stored


class DirectoryReader(directory.DirectoryReader):
    async def last_header(self, agent: str) -> StoredHeader:
        """A power cut can take a header. The agent's tree is synced, and shows that it has run."""
        last = await super().last_header(agent)
        if last.seq or last.header.reason != NEVER_RAN:
            return last
        subject = agent_subagents.subject(agent)
        if tree := await jetstream.get(self._link, agent_subagents.STREAM, last_by_subj=subject):
            # One that has just connected is about to send its first header.
            silent = Header(agent, TurnState.IDLE).as_of(self._link.now(), tree.at)
            if silent.turn_state == TurnState.OFFLINE:
                return last._replace(header=silent)
        return last

    async def _stored_directory(self) -> Stored | None:
        """Asks the leader, since a replica may not know of an agent that was just added."""
        return await buckets.read(self._link, swarm_directory.BUCKET, swarm_directory.KEY)
