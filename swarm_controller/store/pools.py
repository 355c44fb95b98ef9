"""Reads the shared budgets."""

from swarm_controller.store import buckets, jetstream
from swarm_wire.client.link import Link
from swarm_wire.codec import decode
from swarm_wire.swarm_pools import BUCKET, STREAM, Pool


async def keys(link: Link) -> list[str]:
    info = await jetstream.stream_info(link, STREAM, by_subject=True)
    return [subject.rpartition(".")[2] for subject in (info and info.state.subjects) or ()]


async def read(link: Link, key: str) -> tuple[Pool | None, int]:
    """With its revision."""
    stored = await buckets.read(link, BUCKET, key)
    return (decode(stored.data, Pool), stored.seq) if stored else (None, 0)
