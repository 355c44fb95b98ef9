"""One key's connection to the broker, made again whenever it is lost.

nats-py's own reconnection is off: it gives up for good on some errors, retries a revoked key for
ever, and replays old publishes into the new connection. Here a call fails at once while the broker
is away, and each caller decides what that means.
"""

import asyncio
import logging
import random
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from datetime import datetime
from typing import Any, TypeAlias

import anyio
import anyio.lowlevel
import nats.errors
from nats.aio.msg import Msg as Msg
from nats.aio.subscription import Subscription

from swarm_wire import agent_mail, grants
from swarm_wire.client.clock import BrokerClock
from swarm_wire.client.connection import LOST, Connection, Listener
from swarm_wire.client.dialer import TIMEOUT_SECONDS, Dialer
from swarm_wire.client.probe import is_served, why_to_leave
from swarm_wire.client.single_instance import SingleInstance
from swarm_wire.client.turnstile import turnstile
from swarm_wire.codec import Payload, decode
from swarm_wire.errors import BrokerAway, InvalidInput, KeyRefused, SwarmError, Undecodable

_log = logging.getLogger(__name__)

_PAUSES_FOR_A_RELOAD = (0.05, 0.2)
# The broker needs up to 15 s to notice that the key's previous holder has died.
_REFUSED_SECONDS = 25
_STILL_OPEN_SECONDS = 1
"""A broker that has begun to shut down still takes connections for a moment."""
_AGENTS_A_SECOND = 250
NO_QUORUM = "it may be electing a leader, or more than half of its nodes are out of reach"

Handler: TypeAlias = Callable[[Msg], Awaitable[None]]


class NoResponders(BrokerAway):
    """Nothing listens on the subject: there is no such stream, or JetStream is still starting."""


class _Stamped(Payload, frozen=True):
    ts: datetime | None = None


class Link:
    def __init__(
        self,
        dialer: Dialer,
        *,
        name: str,
        inbox: str,
        probe: str | None,
        single_instance: SingleInstance | None = None,
    ) -> None:
        """`probe` is a request that this key may make, and that a stream's leader answers."""
        self.name = name
        self._dialer = dialer
        self._probe = probe
        self._single_instance = single_instance
        self._next_url = random.randrange(2**16)  # So that a swarm spreads over the nodes.
        self._inbox = inbox
        self._client: Connection | None = None
        self._subscriptions: dict[tuple[str, Handler], Subscription | None] = {}
        self._on_connect: list[Callable[[], None]] = []
        self._refusal: KeyRefused | None = None
        self._turned_away = False
        self._clock = BrokerClock()
        self._leeway = 0.0
        self.is_urgent: Callable[[], bool] = lambda: False
        """Whether it must not wait for the process's other links to connect."""
        self.has_tried = asyncio.Event()
        """Once `keep` has connected, or has failed to."""
        self.connections = 0
        """How many it has made. Between two of them, a subscriber misses messages."""

    @property
    def connected(self) -> bool:
        return self._client is not None and self._client.is_connected

    @property
    def secret(self) -> str:
        return self._dialer.seed

    @property
    def clustered(self) -> bool:
        return self._client is not None and self._client.clustered

    @property
    def certificate(self) -> dict[str, Any] | None:
        """The server's, as `ssl` describes it."""
        transport: Any = self._live()._transport
        found: dict[str, Any] | None = transport._io_writer.get_extra_info("peercert")
        return found

    @property
    def server_id(self) -> str:
        return str(self._live()._server_info["server_id"])

    @property
    def server_version(self) -> str:
        return str(self._live()._server_info["version"])

    def server_is_at_least(self, major: int, minor: int) -> bool:
        return tuple(map(int, re.findall(r"\d+", self.server_version)[:2])) >= (major, minor)

    def allow_for(self, agents: int) -> None:
        """Waits longer for replies: a large swarm's broker stalls as it collects garbage."""
        self._leeway = agents // _AGENTS_A_SECOND

    def now(self) -> datetime:
        """The time by the broker's clock, as last given to `set_clock`."""
        return self._clock.now()

    @property
    def clock_skew_seconds(self) -> int:
        """How far this machine's clock is ahead of the broker's."""
        return self._clock.skew_seconds

    def set_clock(self, broker_time: datetime) -> None:
        self._clock.set(broker_time)

    async def adjust_clock(self) -> None:
        """For a connection that lasts: clocks drift, and the broker's may be set."""
        if self._probe:
            with suppress(BrokerAway, Undecodable):
                if told := decode((await self.request(self._probe)).data, _Stamped).ts:
                    self._clock.adjust(told)

    def on_connect(self, callback: Callable[[], None]) -> None:
        self._on_connect.append(callback)

    def follow(self, subject: str, handler: Handler) -> None:
        """Subscribes on every connection from the next one on."""
        self._subscriptions[subject, handler] = None

    async def subscribe(self, subject: str, handler: Handler) -> Subscription:
        """Subscribes on this connection only."""
        try:
            return await self._live().subscribe(subject, cb=handler)
        except LOST as error:
            raise BrokerAway(f"lost the broker ({error})") from None

    async def listen(self, subject: str, listener: Listener) -> Subscription:
        """As `subscribe`, for where each microsecond counts."""
        try:
            return await self._live().listen(subject, listener)
        except LOST as error:
            raise BrokerAway(f"lost the broker ({error})") from None

    async def unsubscribe(self, subscription: Subscription | None) -> None:
        if subscription:
            with suppress(*LOST):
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
        """Raises `BrokerAway` or `KeyRefused`.

        A broker that reloads its config turns away whoever has yet to show a key. So it asks again.
        """
        give_up = time.monotonic() + TIMEOUT_SECONDS
        for pause in _PAUSES_FOR_A_RELOAD:
            self._turned_away = False
            try:
                return await self._try_each_url(nullcontext)
            except (BrokerAway, KeyRefused):
                if not self._turned_away or time.monotonic() > give_up:
                    raise
            await anyio.sleep(pause)
        return await self._try_each_url(nullcontext)

    @asynccontextmanager
    async def _taking_turns(self, url: str) -> AsyncIterator[None]:
        """The turn lasts for one request more, so that a broker that falls behind sets the pace."""
        async with turnstile().turn(url):
            yield
            if self._client and self._probe:
                await anyio.lowlevel.checkpoint()  # What follows a connection goes first.
                await is_served(self._client, self._probe, TIMEOUT_SECONDS)

    async def _try_each_url(self, turn: Callable[[str], AbstractAsyncContextManager[Any]]) -> None:
        urls, errors, unserved = self._dialer.urls(), list[SwarmError](), list[str]()
        for _ in urls:
            self._next_url += 1
            url = urls[self._next_url % len(urls)]
            try:
                async with turn(url):
                    if await self._connect_to(url, only_if_served=len(urls) > 1):
                        return
                unserved.append(url)
            except (BrokerAway, KeyRefused) as error:
                errors.append(error)
        if refusal := next((error for error in errors if isinstance(error, KeyRefused)), None):
            raise refusal
        if not unserved:
            others = f" (and {len(urls) - 1} more nodes failed too)" if len(urls) > 1 else ""
            raise BrokerAway(f"{errors[0].problem}{others}", errors[0].mend)
        await self._connect_to(unserved[0], only_if_served=False)

    async def keep(self) -> None:
        """Stays connected until cancelled. Raises `KeyRefused` for another's key, or after 25 s
        of refusals.
        """
        while True:
            if self._client is not None:
                await self._until_lost(self._client)
                self.check_key()
                self._client = None
                self._subscriptions = dict.fromkeys(self._subscriptions)
                _log.info("%s: lost the broker", self.name)
            await self._reconnect()
            _log.info("%s: connected", self.name)

    def leave_a_stopping_broker(self) -> None:
        """It closes its connections last, and those who kept asking would hold it up for minutes.

        On a cluster the node that stops may be another than ours.
        """
        if self._client and not self._client.clustered:
            self._client.lost.set()

    async def close(self) -> None:
        if client := self._client:
            with anyio.move_on_after(1, shield=True), suppress(*LOST):
                await client.flush()
            self._client = None
            await client.hang_up()

    async def publish(
        self,
        subject: str,
        payload: bytes = b"",
        *,
        reply: str = "",
        headers: dict[str, str] | None = None,
    ) -> None:
        try:
            await self._live().send(subject, payload, reply, headers)
        except LOST as error:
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
            return await self._live().ask(subject, payload, timeout + self._leeway, headers)
        except nats.errors.NoRespondersError:
            why = f"; {NO_QUORUM}" if self.clustered else ""
            raise NoResponders(f"the broker has nothing on {subject}{why}") from None
        except nats.errors.MaxPayloadError:
            raise InvalidInput(f"{len(payload)} bytes is more than the broker takes") from None
        except TimeoutError:
            self.check_key()
            # The broker gives no answer to what it denies.
            why = f"; {NO_QUORUM}" if self.clustered else ", or this key may not do that"
            raise BrokerAway(f"the broker did not answer{why}") from None
        except LOST as error:
            self.check_key()
            raise BrokerAway(f"lost the broker ({error})") from None

    def check_key(self) -> None:
        """Raises `KeyRefused` once the key is known to be no good."""
        if self._refusal:
            raise self._refusal

    def _live(self) -> Connection:
        self.check_key()
        if self._client is None or not self._client.is_connected:
            raise BrokerAway("the broker is away")
        return self._client

    async def _reconnect(self) -> None:
        delay, refused_since, last_complaint = 0.05, None, ""
        while True:
            is_urgent = self.is_urgent()
            try:
                return await self._try_each_url(nullcontext if is_urgent else self._taking_turns)
            except (BrokerAway, KeyRefused) as error:
                if str(error) != last_complaint:
                    last_complaint = str(error)
                    _log.info("%s: still trying: %s", self.name, error)
                if isinstance(error, KeyRefused) and not self._dialer.take_new_key():
                    refused_since = refused_since or time.monotonic()
                    if time.monotonic() - refused_since >= _REFUSED_SECONDS:
                        self._refusal = error
                        raise
                else:
                    refused_since = None
            finally:
                self.has_tried.set()
            pause = anyio.sleep if is_urgent or refused_since else turnstile().pause
            await pause(delay * random.uniform(0.5, 1))
            delay = min(delay * 2, 1.5)

    async def _connect_to(self, url: str, *, only_if_served: bool) -> bool:
        client = Connection(self._inbox)

        async def complain(error: Exception) -> None:
            _log.debug("%s: %s", self.name, error)
            # We subscribe only to subjects of our own.
            if "permissions violation for subscription" in str(error):
                self._refusal = KeyRefused(f"this is not the key of {self.name}", "give its own")
                client.lost.set()

        try:
            echo, probe = not self._single_instance, only_if_served and self._probe
            await self._dialer.dial(client, url, self.name, complain, echo=echo)
            if probe and client.clustered and not await is_served(client, probe, seconds=1):
                await client.hang_up()
                return False
            if self._single_instance and client.clustered:
                await self._single_instance.register(client, url)
            while missing := [key for key, sub in self._subscriptions.items() if sub is None]:
                subject, handler = missing[0]
                self._subscriptions[subject, handler] = await client.subscribe(subject, cb=handler)
        except BaseException as error:
            self._subscriptions = dict.fromkeys(self._subscriptions)
            self._turned_away |= client.was_greeted
            await client.hang_up()
            if isinstance(error, LOST):
                raise BrokerAway(f"lost the broker ({error})") from None
            raise
        self._client = client
        self.connections += 1
        for callback in self._on_connect:
            callback()
        return True

    async def _until_lost(self, client: Connection) -> None:
        if client.clustered and self._probe:
            can_move = len(self._dialer.urls()) > 1
            if why := await why_to_leave(
                client, self._probe, self._single_instance, can_move=can_move
            ):
                _log.info("%s: %s", self.name, why)
                await client.hang_up()
        else:
            await client.lost.wait()
            if client.is_connected and not self._refusal:
                _log.info("%s: the broker is shutting down", self.name)
                await client.hang_up()
                await anyio.sleep(_STILL_OPEN_SECONDS)


def agent_link(agent: str, dialer: Dialer) -> Link:
    inbox, probe = grants.inbox_prefix(agent), agent_mail.info_subject(agent)
    return Link(dialer, name=agent, inbox=inbox, probe=probe, single_instance=SingleInstance(agent))
