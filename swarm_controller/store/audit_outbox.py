"""Records of changes to the swarm's directory, which may be made while the broker is away."""

import time
from collections.abc import Sequence
from contextlib import suppress

import anyio

from swarm_controller.store import audit
from swarm_host.files import write_text
from swarm_host.layout import SwarmDir
from swarm_wire.audit_log import AuditRecord
from swarm_wire.client.link import Link
from swarm_wire.codec import decode, encode
from swarm_wire.errors import SwarmError, Undecodable

_LOOK_SECONDS = 2
_MAX_FILES = 20_000
_WAITING = "*.waiting"


def add(swarm: SwarmDir, records: Sequence[AuditRecord]) -> None:
    """Call it under the `membership_lock`, and before the change."""
    if sum(1 for _ in swarm.audit.glob(_WAITING)) >= _MAX_FILES:
        raise SwarmError(f"{_MAX_FILES:,} changes wait to be recorded", "run `up` or `apply`")
    if records:
        write_text(swarm.audit / f"{time.time_ns():020}.waiting", encode(records).decode())


async def send(swarm: SwarmDir, link: Link) -> None:
    """Two may do this at once, since a record has an id."""
    for path in sorted(swarm.audit.glob(_WAITING)):
        with suppress(FileNotFoundError):
            try:
                records = decode(path.read_bytes(), list[AuditRecord])
            except Undecodable:
                kept = path.replace(path.with_suffix(".damaged"))
                records = [audit.new_record("lose-records", about=f"{kept} is damaged")]
            for record in records:
                await audit.append(link, record)
            path.unlink()


async def send_forever(swarm: SwarmDir, link: Link) -> None:
    """For what a command has left, since it was killed or the broker was away."""
    while True:
        with suppress(SwarmError, OSError):
            await send(swarm, link)
        await anyio.sleep(_LOOK_SECONDS)
