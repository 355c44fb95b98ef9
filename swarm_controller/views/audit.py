"""Reads the audit log."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import timedelta

from swarm_controller.store import following
from swarm_wire.audit_log import STREAM, AuditRecord, subject
from swarm_wire.client.link import Link
from swarm_wire.client.recent import Recent
from swarm_wire.codec import decode

_IDS_KEPT = 100_000


async def read(
    link: Link, agents: list[str] | None, since: timedelta, *, follow: bool
) -> AsyncGenerator[AuditRecord, None]:
    """In the order stored. With `agents`, only those that name one of them."""
    wanted, seen = set(agents or ()), Recent[str, None](_IDS_KEPT)
    async with aclosing(following.read(link, STREAM, [subject()], since, follow=follow)) as stored:
        async for one in stored:
            record = decode(one.data, AuditRecord)
            is_wanted = agents is None or not wanted.isdisjoint(record.agents)
            if is_wanted and record.id not in seen and one.is_due(record.at):
                seen[record.id] = None
                yield record
