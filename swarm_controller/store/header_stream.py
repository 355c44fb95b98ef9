"""Makes the stream of headers, which alone is not synced where the server allows that.

Each heartbeat replaces the last, so most are deleted before the kernel would write them out. A
stream in memory would do as well, but one server forgets that it had one when it restarts.
"""

from functools import partial
from typing import Any

from swarm_controller.store import jetstream
from swarm_controller.store.jetstream import StreamInfo
from swarm_wire import agent_state
from swarm_wire.client.directory import read_header
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.client.streams import JetStreamError, Stored, if_last_is, store
from swarm_wire.codec import encode

_UNSYNCED = {"persist_mode": "async"}
_GAP = 1_000_000
"""More headers than can come between the count and the deletion."""


async def put(link: Link, config: dict[str, Any], existing: StreamInfo | None) -> None:
    if link.clustered or not link.server_is_at_least(2, 12):
        await jetstream.put_stream(link, config, existing)
    elif existing is None or existing.matches(_UNSYNCED):
        await jetstream.put_stream(link, config | _UNSYNCED, existing)
    else:
        await _make_anew(link, config | _UNSYNCED)


async def _make_anew(link: Link, config: dict[str, Any]) -> None:
    """The server changes no stream's mode. Observers order headers by number, so those go on."""
    stream = agent_state.STREAM
    info = await jetstream.stream_info(link, stream, by_subject=True) or StreamInfo()
    last = await fan_out(partial(jetstream.last, link, stream), info.state.subjects or ())
    await jetstream.delete_stream(link, stream)
    await jetstream.put_stream(link, config | {"first_seq": info.state.last_seq + _GAP}, None)

    async def copy(stored: Stored) -> None:
        header = read_header(stored.subject.partition(".")[2], stored.data)
        now = header.as_of(link.now(), stored.at)  # Or a dead agent would seem to be back.
        try:
            await store(
                link, stored.subject, stored.data if now is header else encode(now), if_last_is(0)
            )
        except JetStreamError as error:
            if not error.lost_the_race:  # To the agent's own, newer one.
                raise

    await fan_out(copy, filter(None, last))
