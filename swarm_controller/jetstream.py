"""JetStream's management API, which only the controller's key can reach."""

from collections.abc import AsyncGenerator
from datetime import datetime
from typing import Any, TypeVar

from swarm_wire.client.link import Link
from swarm_wire.client.streams import JetStreamError, Response, Stored
from swarm_wire.codec import Payload, decode, encode

R = TypeVar("R", bound=Response)

NO_STREAM = 10059
_NO_MESSAGE = 10037
_CHANGE_SECONDS = 15  # A change waits for the disk, maybe behind many others.


class StreamState(Payload, frozen=True):
    messages: int = 0
    first_seq: int = 0
    last_seq: int = 0
    first_ts: datetime | None = None
    consumer_count: int = 0
    subjects: dict[str, int] | None = None


class StreamInfo(Response, frozen=True):
    config: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)
    state: StreamState = StreamState()
    ts: datetime | None = None

    def matches(self, config: dict[str, Any]) -> bool:
        """The broker leaves out what is false or zero."""
        return all((self.config.get(key) or None) == (config[key] or None) for key in config)


class _Page(Response, frozen=True):
    total: int = 0
    streams: list[StreamInfo] | None = None


class _Message(Payload, frozen=True):
    subject: str
    seq: int
    time: datetime
    data: bytes = b""
    hdrs: bytes = b""


class _Got(Response, frozen=True):
    message: _Message | None = None


async def ask(link: Link, api: str, request: dict[str, Any], schema: type[R], **wait: float) -> R:
    reply = await link.request(f"$JS.API.{api}", encode(request), headers=None, **wait)
    response = decode(reply.data, schema)
    response.check()
    return response


async def change(link: Link, api: str, request: dict[str, Any]) -> None:
    await ask(link, api, request, Response, timeout=_CHANGE_SECONDS)


async def put_stream(link: Link, config: dict[str, Any], existing: StreamInfo | None) -> None:
    if existing is None:
        await change(link, f"STREAM.CREATE.{config['name']}", config)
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


async def all_streams(link: Link) -> dict[str, StreamInfo]:
    streams: list[StreamInfo] = []
    while True:
        page = await ask(link, "STREAM.LIST", {"offset": len(streams)}, _Page)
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
    deleted = b"\r\nKV-Operation:" in message.hdrs
    return Stored(message.subject, message.seq, message.time, message.data, deleted)


async def walk(link: Link, stream: str, subject: str, seq: int = 1) -> AsyncGenerator[Stored, None]:
    """Every message on `subject` from `seq` on, oldest first, at one request each."""
    while stored := await get(link, stream, seq=seq, next_by_subj=subject):
        yield stored
        seq = stored.seq + 1
