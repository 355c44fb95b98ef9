"""Under `max_storage_mb` the transcripts share a quarter of it, and the longest gives way."""

from contextlib import suppress

import anyio

from swarm_controller.store import jetstream
from swarm_wire.agent_transcript import STREAM
from swarm_wire.client.link import Link
from swarm_wire.errors import SwarmError

_NEARLY_FULL = 0.8
_LOOK_SECONDS = 5


async def make_room(link: Link, share: int | None = None) -> None:
    """`share` is in bytes; by default, what the stream has now."""
    while info := await jetstream.stream_info(link, STREAM):
        if not 0 < (share or info.config["max_bytes"]) * _NEARLY_FULL < info.state.bytes:
            return
        counted = await jetstream.stream_info(link, STREAM, by_subject=True) or info
        subject, count = max((counted.state.subjects or {}).items(), key=lambda pair: pair[1])
        keep = {"keep": count * 3 // 4} if count > 1 else {}
        await jetstream.change(link, f"STREAM.PURGE.{STREAM}", {"filter": subject, **keep})


async def make_room_forever(link: Link) -> None:
    while True:
        with suppress(SwarmError):
            await make_room(link)
        await anyio.sleep(_LOOK_SECONDS)
