"""Bare nats-py, doing the least that each job needs: no limits, no dedupe and no history."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import nats
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.api import RetentionPolicy

from benchmarks.contenders.mail_ends import Receiving, Sending
from benchmarks.contenders.timing import Timing

_BATCH = 64
_MAIL = "floor-mail"
_BUCKET = "floor"
_SIGNAL = "floor-signal"
_STATE = "floor-state"


@asynccontextmanager
async def connected(url: str, key_file: str) -> AsyncIterator[Client]:
    client = await nats.connect(url, nkeys_seed=key_file)
    try:
        yield client
    finally:
        await client.close()


@asynccontextmanager
async def sender(url: str, key_file: str) -> AsyncIterator[Sending]:
    async with connected(url, key_file) as client:
        jetstream = client.jetstream()
        yield Sending(lambda body: jetstream.publish(_MAIL, body.encode()))


@asynccontextmanager
async def receiver(url: str, key_file: str) -> AsyncIterator[Receiving]:
    async with connected(url, key_file) as client:
        jetstream = client.jetstream()
        await jetstream.add_stream(name=_MAIL, retention=RetentionPolicy.WORK_QUEUE)
        yield _Pulling(await jetstream.pull_subscribe(_MAIL, "inbox"))


class _Pulling(Receiving):
    def __init__(self, pulls: JetStreamContext.PullSubscription) -> None:
        super().__init__()
        self._pulls = pulls

    async def expect(self, count: int, paced: bool) -> int:
        first = await super().expect(count, paced)
        # `fetch` waits for its batch to fill, so it is never asked for more than is coming.
        self._pulling = asyncio.create_task(self._pull(1 if paced else _BATCH))
        return first

    async def _pull(self, batch: int) -> None:
        while self.missing:
            for message in await self._pulls.fetch(min(batch, self.missing), timeout=10):
                self.take(message.data.decode())
                await message.ack()


@asynccontextmanager
async def agent(url: str, key_file: str) -> AsyncIterator[None]:
    """On a signal it gets its key, and publishes what it found."""
    async with connected(url, key_file) as client:
        await client.jetstream().create_key_value(bucket=_BUCKET, history=64, direct=True)

        async def on_signal(_: Msg) -> None:
            found = await client.request(f"$JS.API.DIRECT.GET.KV_{_BUCKET}.$KV.{_BUCKET}.iris")
            await client.publish(_STATE, found.data)

        await client.subscribe(_SIGNAL, cb=on_signal)
        await client.flush()
        yield


@asynccontextmanager
async def controller(url: str, key_file: str) -> AsyncIterator[Timing]:
    async with connected(url, key_file) as client:
        jetstream, states = client.jetstream(), asyncio.Queue[Msg]()
        await client.subscribe(_STATE, cb=states.put)

        async def set_model(number: int) -> None:
            value = json.dumps({"model": f"model-{number}"}).encode()
            await jetstream.publish(f"$KV.{_BUCKET}.iris", value)
            await client.publish(_SIGNAL)
            while (await states.get()).data != value:
                pass

        yield Timing(set_model)
