"""The directory as the controller reads it."""

from swarm_controller.store import buckets
from swarm_wire import swarm_directory
from swarm_wire.client import directory
from swarm_wire.client.streams import Stored


class DirectoryReader(directory.DirectoryReader):
    """Asks the stream's leader, since a replica may not know of an agent that was just added."""

    async def _stored_directory(self) -> Stored | None:
        return await buckets.read(self._link, swarm_directory.BUCKET, swarm_directory.KEY)
