"""Stores a file in the broker as numbered messages, and gets it back."""

from collections.abc import Callable
from typing import BinaryIO

from swarm_wire import jetstream
from swarm_wire.client.link import Link
from swarm_wire.client.streams import direct_get, store
from swarm_wire.errors import SwarmError
from swarm_wire.task_work import CHUNK_BYTES


class ChunkMissing(SwarmError):
    pass


async def upload(link: Link, subject_of: Callable[[int], str], file: BinaryIO) -> int:
    """Returns how many chunks that took."""
    count = 0
    while chunk := file.read(CHUNK_BYTES):
        await store(link, subject_of(count), chunk, {})
        count += 1
    return count


async def download(
    link: Link, stream: str, subject_of: Callable[[int], str], count: int, file: BinaryIO
) -> None:
    """Leaves the file at its start."""
    for number in range(count):
        stored = await direct_get(link, jetstream.direct_get_subject(stream, subject_of(number)))
        if stored is None:
            raise ChunkMissing(f"the broker does not have {subject_of(number)}")
        file.write(stored.data)
    file.seek(0)
