"""Keeps an agent to one instance on a cluster.

A single server does that by allowing each agent one connection. A cluster would go on counting the
connections of a node that has crashed for up to four minutes, and lock their agents out. So there
each instance listens on a subject of its own account, and a newcomer asks whether anybody does. The
nodes forget a listener as soon as they lose its connection or its node.
"""

import time
from contextlib import suppress

import nats.errors
from nats.aio.msg import Msg

from swarm_wire import grants
from swarm_wire.client.connection import LOST, Connection
from swarm_wire.errors import KeyRefused

_ANSWER_SECONDS = 1


class SingleInstance:
    """The client must have been connected with no echo, or it would hear itself."""

    def __init__(self, agent: str) -> None:
        self._subject = grants.instance_subject(agent)
        self._served_since = 0.0

    async def register(self, client: Connection, url: str) -> None:
        """Raises `KeyRefused`. One who listens and does not answer may only be slow."""
        self.start_over()
        await client.subscribe(self._subject, cb=self._answer)
        try:
            with suppress(TimeoutError):
                await client.ask(self._subject, b"", _ANSWER_SECONDS)
        except nats.errors.NoRespondersError:
            return
        raise KeyRefused(f"this agent is already connected to {url}", "stop the other instance")

    async def must_yield(self, client: Connection) -> bool:
        """Two may have started on the two sides of a cut. The one that was served longer stays."""
        with suppress(*LOST, ValueError):
            theirs = await client.ask(self._subject, b"", _ANSWER_SECONDS)
            return float(theirs.data) > self._seconds_served()
        return False

    def start_over(self) -> None:
        self._served_since = time.monotonic()

    def _seconds_served(self) -> float:
        return time.monotonic() - self._served_since

    async def _answer(self, message: Msg) -> None:
        with suppress(*LOST):
            await message.respond(str(self._seconds_served()).encode())
