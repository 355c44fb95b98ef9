"""JetStream's management API, which only the controller's key can reach."""

from collections.abc import AsyncGenerator
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

import anyio

from swarm_wire import agent_mail, agent_state
from swarm_wire.client.dialer import TIMEOUT_SECONDS
from swarm_wire.client.link import NO_QUORUM, Link, NoResponders
from swarm_wire.client.probe import Placement
from swarm_wire.client.streams import JetStreamError, Response, Stored, direct_get
from swarm_wire.codec import Payload, decode, encode
from swarm_wire.errors import BrokerAway
from swarm_wire.jetstream import direct_get_subject
from swarm_wire.names import listed

R = TypeVar("R", bound=Response)

NO_STREAM = 10059
_NO_MESSAGE = 10037
_CHANGE_SECONDS = 15  # A change waits for the disk, maybe behind many others.
_ELECTION_SECONDS = 12


class StreamState(Payload, frozen=True):
    messages: int = 0
    bytes: int = 0
    first_seq: int = 0
    last_seq: int = 0
    consumer_count: int = 0
    subjects: dict[str, int] | None = None


class StreamInfo(Response, frozen=True):
    config: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)
    state: StreamState = StreamState()
    created: datetime | None = None
    cluster: Placement = Placement()
    ts: datetime | None = None

    def matches(self, config: dict[str, Any]) -> bool:
        """The broker leaves out what is false or zero."""
        return all((self.config.get(key) or None) == (config[key] or None) for key in config)


class _Page(Response, frozen=True):
    total: int = 0
    streams: list[StreamInfo] | None = None
    missing: list[str] | None = None


class _Message(Payload, frozen=True):
    subject: str
    seq: int
    time: datetime
    data: bytes = b""
    hdrs: bytes = b""


class _Delivered(Payload, frozen=True):
    consumer_seq: int = 0


class _ConsumerInfo(Response, frozen=True):
    delivered: _Delivered = _Delivered()


class _Got(Response, frozen=True):
    message: _Message | None = None


async def ask(
    link: Link, api: str, request: dict[str, Any], schema: type[R], wait: float = TIMEOUT_SECONDS
) -> R:
    """For what is safe to ask twice. In a cluster it waits out an election."""
    give_up = anyio.current_time() + _ELECTION_SECONDS
    while True:
        try:
            return await _call(link, api, request, schema, wait)
        except BrokerAway:
            if not link.clustered or anyio.current_time() > give_up:
                raise
            await anyio.sleep(0.25)


async def change(link: Link, api: str, request: dict[str, Any]) -> None:
    await _call(link, api, request, Response, _CHANGE_SECONDS)


async def _call(link: Link, api: str, request: dict[str, Any], schema: type[R], wait: float) -> R:
    reply = await link.request(f"$JS.API.{api}", encode(request) if request else b"", timeout=wait)
    response = decode(reply.data, schema)
    response.check()
    return response


async def create_stream(link: Link, config: dict[str, Any]) -> None:
    """With as many replicas as `apply` gave the others."""
    model = await stream_info(link, agent_state.STREAM)
    replicas = model.config["num_replicas"] if model else 1
    await put_stream(link, config | {"num_replicas": replicas}, None)


async def create_if_missing(link: Link, config: dict[str, Any]) -> None:
    if await stream_info(link, config["name"]) is None:
        await create_stream(link, config)


async def put_stream(link: Link, config: dict[str, Any], existing: StreamInfo | None) -> None:
    if existing is None:
        await ask(link, f"STREAM.CREATE.{config['name']}", config, Response, _CHANGE_SECONDS)
    elif not existing.matches(config):
        await change(link, f"STREAM.UPDATE.{config['name']}", existing.config | config)


async def delete_stream(link: Link, stream: str) -> None:
    if await stream_info(link, stream):
        await link.request(f"$JS.API.STREAM.DELETE.{stream}", timeout=_CHANGE_SECONDS)


async def delete_message(link: Link, stream: str, seq: int) -> None:
    await change(link, f"STREAM.MSG.DELETE.{stream}", {"seq": seq, "no_erase": True})


async def stream_info(link: Link, stream: str, *, by_subject: bool = False) -> StreamInfo | None:
    request = {"subjects_filter": ">"} if by_subject else {}
    try:
        info = await ask(link, f"STREAM.INFO.{stream}", request, StreamInfo)
    except JetStreamError as error:
        if error.code == NO_STREAM:
            return None
        raise
    if info.ts:
        link.set_clock(info.ts)
    return info


async def has_never_delivered(link: Link, mailbox: str) -> bool:
    info = await ask(link, f"CONSUMER.INFO.{mailbox}.{agent_mail.CONSUMER}", {}, _ConsumerInfo)
    return info.delivered.consumer_seq == 0


async def sync_clock(link: Link) -> None:
    """Has `link.now()` follow the broker's clock, by which headers are judged."""
    await stream_info(link, agent_state.STREAM)


async def all_streams(link: Link) -> dict[str, StreamInfo]:
    streams: list[StreamInfo] = []
    while True:
        page = await ask(link, "STREAM.LIST", {"offset": len(streams)}, _Page)
        if page.missing:  # Each has no leader, and must not be taken for one that is not there.
            raise BrokerAway(f"the broker cannot serve {listed(page.missing, 3)}", NO_QUORUM)
        streams += page.streams or []
        if not page.streams or len(streams) >= page.total:
            return {info.config["name"]: info for info in streams}


async def get(link: Link, stream: str, **which: str | int) -> Stored | None:
    """Unlike a direct get, this is answered by the stream's leader and is never stale."""
    try:
        message = (await ask(link, f"STREAM.MSG.GET.{stream}", which, _Got)).message
    except JetStreamError as error:
        if error.code in (NO_STREAM, _NO_MESSAGE):
            return None
        raise
    assert message is not None
    lines = (line.partition(":") for line in message.hdrs.decode(errors="replace").splitlines()[1:])
    headers = {name: value.strip() for name, _, value in lines}
    return Stored.of(message.subject, message.seq, message.time, message.data, headers)


async def last(link: Link, stream: str, subject: str) -> Stored | None:
    """Never stale. One server has no replica to lag, so there the quicker direct get will do."""
    if not link.clustered:
        # With no responders, only the other way tells a missing stream from a starting broker.
        with suppress(NoResponders):
            return await direct_get(link, direct_get_subject(stream, subject))
    return await get(link, stream, last_by_subj=subject)


async def walk(link: Link, stream: str, subject: str, seq: int = 1) -> AsyncGenerator[Stored, None]:
    """Every message on `subject` from `seq` on, oldest first, at one request each."""
    while stored := await get(link, stream, seq=seq, next_by_subj=subject):
        yield stored
        seq = stored.seq + 1
