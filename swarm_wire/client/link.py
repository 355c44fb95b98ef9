"""One key's connection to the broker, made again whenever it is lost.

nats-py's own reconnection is off: it gives up for good on some errors, retries a revoked key for
ever, and replays old publishes into the new connection. Here a call fails at once while the broker
is away, and each caller decides what that means.
"""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import TypeAlias

import anyio
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg as Msg
from nats.aio.subscription import Subscription

from swarm_wire.errors import BrokerAway, InvalidInput, KeyRefused

_log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 3.0
# The broker needs up to 15 s to notice that the key's previous holder has died.
_REFUSED_SECONDS = 25
_LOST = (nats.errors.Error, OSError)

Handler: TypeAlias = Callable[[Msg], Awaitable[None]]


class NoResponders(BrokerAway):
    """Nothing listens on the subject: there is no such stream, or JetStream is still starting."""


class _Client(Client):
    """nats-py writes out its buffer as it closes. On a reset connection that raises, and it then
    never reports that it has closed."""

    def __init__(self) -> None:
        super().__init__()
        self.lost = asyncio.Event()

    async def _close(self, status: int, do_cbs: bool = True) -> None:
        try:
            await super()._close(status, do_cbs)
        except OSError:
            if self._transport:
                self._transport.close()  # type: ignore[no-untyped-call]
        finally:
            self.lost.set()


class Link:
    def __init__(self, url: Callable[[], str], seed: str, *, name: str, inbox: str) -> None:
        """`url` is asked before each try, since a broker may come back on another port."""
        self.name = name
        self._url = url
        self._seed = seed
        self._inbox = inbox
        self._client: _Client | None = None
        self._subscriptions: dict[tuple[str, Handler], Subscription | None] = {}
        self._on_connect: list[Callable[[], None]] = []
        self._refusal: KeyRefused | None = None
        self._clock_offset = timedelta()
        self.connections = 0
        """How many it has made. Between two of them, a subscriber misses messages."""

    @property
    def connected(self) -> bool:
        return self._client is not None and self._client.is_connected

    @property
    def server_id(self) -> str:
        return str(self._live()._server_info["server_id"])

    @property
    def server_version(self) -> str:
        return str(self._live()._server_info["version"])

    def now(self) -> datetime:
        """The time by the broker's clock, as last given to `set_clock`."""
        return datetime.now(UTC) + self._clock_offset

    @property
    def clock_skew_seconds(self) -> int:
        """How far this machine's clock is ahead of the broker's."""
        return int(-self._clock_offset.total_seconds())

    def set_clock(self, broker_time: datetime) -> None:
        self._clock_offset = broker_time - datetime.now(UTC)

    def on_connect(self, callback: Callable[[], None]) -> None:
        self._on_connect.append(callback)

    def follow(self, subject: str, handler: Handler) -> None:
        """Subscribes on every connection from the next one on."""
        self._subscriptions[subject, handler] = None

    async def subscribe(self, subject: str, handler: Handler) -> Subscription:
        """Subscribes on this connection only."""
        try:
            return await self._live().subscribe(subject, cb=handler)
        except _LOST as error:
            raise BrokerAway(f"lost the broker ({error})") from None

    async def unsubscribe(self, subscription: Subscription | None) -> None:
        if subscription:
            with suppress(*_LOST):
                await subscription.unsubscribe()

    @asynccontextmanager
    async def subscribed(self, subject: str, handler: Handler) -> AsyncIterator[None]:
        """Subscribes now and after each reconnection, until the block ends."""
        self.follow(subject, handler)
        try:
            with suppress(BrokerAway):
                self._subscriptions[subject, handler] = await self.subscribe(subject, handler)
            yield
        finally:
            await self.unsubscribe(self._subscriptions.pop((subject, handler)))

    async def connect(self) -> None:
        """One try. Raises `BrokerAway` or `KeyRefused`."""
        client = _Client()
        try:
            await self._dial(client)
            while missing := [key for key, sub in self._subscriptions.items() if sub is None]:
                subject, handler = missing[0]
                self._subscriptions[subject, handler] = await client.subscribe(subject, cb=handler)
        except BaseException:
            await _hang_up(client)
            raise
        self._client = client
        self.connections += 1
        for callback in self._on_connect:
            callback()

    async def keep(self) -> None:
        """Stays connected until cancelled. Raises `KeyRefused` for another's key, or after 25 s
        of refusals.
        """
        while True:
            if self._client is not None:
                await self._client.lost.wait()
                self.check_key()
                self._client = None
                self._subscriptions = dict.fromkeys(self._subscriptions)
                _log.info("%s: lost the broker", self.name)
            await self._reconnect()
            _log.info("%s: connected", self.name)

    async def close(self) -> None:
        if client := self._client:
            with anyio.move_on_after(1, shield=True), suppress(*_LOST):
                await client.flush()
            self._client = None
            await _hang_up(client)

    async def publish(self, subject: str, payload: bytes = b"", *, reply: str = "") -> None:
        try:
            await self._live().publish(subject, payload, reply=reply)
        except _LOST as error:
            raise BrokerAway(f"lost the broker ({error})") from None

    async def request(
        self,
        subject: str,
        payload: bytes = b"",
        *,
        headers: dict[str, str] | None = None,
        timeout: float = TIMEOUT_SECONDS,
    ) -> Msg:
        try:
            return await self._live().request(subject, payload, timeout, headers=headers)
        except nats.errors.NoRespondersError:
            raise NoResponders(f"the broker has nothing on {subject}") from None
        except nats.errors.MaxPayloadError:
            raise InvalidInput(f"{len(payload)} bytes is more than the broker takes") from None
        except TimeoutError:
            self.check_key()
            # The broker gives no answer to what it denies.
            raise BrokerAway("the broker did not answer, or this key may not do that") from None
        except _LOST as error:
            raise BrokerAway(f"lost the broker ({error})") from None

    def check_key(self) -> None:
        """Raises `KeyRefused` once the key is known to be no good."""
        if self._refusal:
            raise self._refusal

    def _live(self) -> Client:
        self.check_key()
        if self._client is None or not self._client.is_connected:
            raise BrokerAway("the broker is away")
        return self._client

    async def _reconnect(self) -> None:
        delay, refused_since, last_complaint = 0.05, None, ""
        while True:
            try:
                return await self.connect()
            except (BrokerAway, KeyRefused) as error:
                if str(error) != last_complaint:
                    last_complaint = str(error)
                    _log.info("%s: still trying: %s", self.name, error)
                if isinstance(error, KeyRefused):
                    refused_since = refused_since or time.monotonic()
                    if time.monotonic() - refused_since >= _REFUSED_SECONDS:
                        self._refusal = error
                        raise
                else:
                    refused_since = None
            await anyio.sleep(delay * random.uniform(0.5, 1))
            delay = min(delay * 2, 1.5)

    async def _dial(self, client: _Client) -> None:
        async def complain(error: Exception) -> None:
            _log.debug("%s: %s", self.name, error)
            # We subscribe only to subjects of our own.
            if "permissions violation for subscription" in str(error):
                self._refusal = KeyRefused(f"this is not the key of {self.name}; give its own")
                client.lost.set()

        url = self._url()
        try:
            with anyio.fail_after(TIMEOUT_SECONDS):
                await client.connect(
                    url,
                    name=self.name,
                    nkeys_seed_str=self._seed,
                    inbox_prefix=self._inbox,
                    allow_reconnect=False,
                    max_reconnect_attempts=1,
                    reconnect_time_wait=0,
                    ping_interval=5,
                    max_outstanding_pings=3,
                    error_cb=complain,
                )
        except (*_LOST, ValueError) as error:
            raise _explain(url, error) from None
        if not client._server_info.get("auth_required"):
            raise BrokerAway(f"the server at {url} asks for no key, so it is not a swarm's broker")


def _explain(url: str, error: Exception) -> Exception:
    text = str(error).lower()
    if "connect url" in text:
        return InvalidInput(f"{url!r} is not a broker's URL; give one like nats://127.0.0.1:4222")
    if "authorization violation" in text:
        return KeyRefused(
            f"the broker at {url} does not know this key; it was removed, or never applied"
        )
    if "maximum account active connections" in text:
        return KeyRefused(f"this agent is already connected to {url}; stop the other instance")
    return BrokerAway(f"cannot reach the broker at {url}; is `swarm-controller up` running?")


async def _hang_up(client: Client) -> None:
    # nats-py trips over its own state when it closes a client that never connected.
    with anyio.move_on_after(1, shield=True), suppress(AssertionError, AttributeError, *_LOST):
        await client.close()
