"""nats-server as a child of this process."""

import logging
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio

from swarm_controller.broker.address import Address
from swarm_controller.broker.supervisor import Child
from swarm_host import open_files
from swarm_host.lifetime import task_group
from swarm_wire.errors import SwarmError

_log = logging.getLogger(__name__)

_START_SECONDS = 600
_MANY = 1000
_TIGHTER_HEAP = {"GOGC": "25"}
"""Go lets a heap double before it collects, and nearly all of a large swarm's is there to stay."""
_GREETING_SECONDS = 5
_HUNG_UP = (anyio.EndOfStream, anyio.BrokenResourceError)
# Whoever holds a refused key, or distrusts a certificate, reports that. `greets` causes the second.
_WORTH_RELAYING = re.compile(r"\[(WRN|ERR|FTL)\](?!.*(authentication error|- TLS handshake error))")


@asynccontextmanager
async def running_server(
    binary: Path, config: Path, listen: Address, agents: int
) -> AsyncIterator[None]:
    """Enters once it takes connections. If it exits after that, it is started again."""
    listen.free("--port")
    if problem := open_files.make_room(agents, open_files.OF_THE_BROKER):
        _log.warning("the broker may fail: %s", problem)
    server = Child(
        "nats-server",
        [str(binary), "--config", str(config)],
        _TIGHTER_HEAP | dict(os.environ) if agents > _MANY else None,
        relay=lambda line: bool(_WORTH_RELAYING.search(line)),
    )

    async def keep_running() -> None:
        # Shielded, so that the agents have said goodbye before the broker goes.
        with anyio.CancelScope(shield=True):
            await server.keep_running()

    async with task_group() as tasks:
        tasks.start_soon(keep_running)
        try:
            give_up = anyio.current_time() + _START_SECONDS
            while not await greets(listen):
                if server.exits or anyio.current_time() > give_up:
                    last_words = " ".join(list(server.last_lines)[-1:])
                    raise SwarmError(f"nats-server did not start: {last_words}")
                await anyio.sleep(0.02)
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await server.stop()


async def greets(listen: Address) -> bool:
    """Needs no key."""
    with anyio.move_on_after(_GREETING_SECONDS), suppress(OSError, *_HUNG_UP):
        async with await anyio.connect_tcp(listen.local().host, listen.port) as stream:
            return (await stream.receive()).startswith(b"INFO")
    return False
