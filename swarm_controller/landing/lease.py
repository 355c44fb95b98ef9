"""Keeps a project to one lander at a time.

That only saves work. Two could not land a task twice, since a push is never forced, and each first
writes to the log which commit it is about to push.
"""

import secrets
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, suppress

import anyio

from swarm_controller.store import jetstream
from swarm_host.files import write_text
from swarm_host.layout import SwarmDir
from swarm_host.lifetime import task_group
from swarm_host.locks import locked
from swarm_wire import project_state
from swarm_wire.client.link import Link
from swarm_wire.client.streams import JetStreamError, if_last_is, store
from swarm_wire.codec import decode, encode
from swarm_wire.errors import BrokerAway, SwarmError
from swarm_wire.project_state import LEASE_SECONDS, Lease


class LeaseTaken(SwarmError):
    def __init__(self) -> None:
        super().__init__("another lander has the project")


def own_folder(swarm: SwarmDir, project: str) -> AbstractContextManager[None]:
    """Raises `Locked`."""
    return locked(
        swarm.project(project) / "lock", f"another command is using {project}", "try again"
    )


@asynccontextmanager
async def holding(link: Link, swarm: SwarmDir, project: str) -> AsyncIterator[None]:
    """Call it in `own_folder`. Raises `LeaseTaken`, at once or out of the block."""
    # The folder's lock shows that whoever had this name before is dead, so nobody waits for it.
    if not (record := swarm.project(project) / "holder").exists():
        write_text(record, secrets.token_hex(8))
    holder = record.read_text()

    async def renew_forever() -> None:
        while True:
            await anyio.sleep(LEASE_SECONDS / 3)
            with suppress(BrokerAway):
                await _write(link, project, holder, Lease(holder))

    await _write(link, project, holder, Lease(holder))
    try:
        async with task_group() as beside:
            beside.start_soon(renew_forever)
            yield
    finally:
        with anyio.move_on_after(1, shield=True), suppress(SwarmError):
            await _write(link, project, holder, Lease())


async def _write(link: Link, project: str, holder: str, lease: Lease) -> None:
    subject = project_state.subject(project, project_state.LEASE)
    stored = await jetstream.last(link, project_state.STREAM, subject)
    if stored and decode(stored.data, Lease).holder not in ("", holder):
        await jetstream.sync_clock(link)
        if abs((link.now() - stored.at).total_seconds()) < LEASE_SECONDS:
            raise LeaseTaken
    try:
        await store(link, subject, encode(lease), if_last_is(stored.seq if stored else 0))
    except JetStreamError as error:
        if error.lost_the_race:
            raise LeaseTaken from None
        raise
