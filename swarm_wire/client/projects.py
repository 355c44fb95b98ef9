"""Reads what the lander keeps for a project."""

from contextlib import suppress

from swarm_wire import project_state
from swarm_wire.client.link import Link
from swarm_wire.client.streams import direct_get
from swarm_wire.codec import decode
from swarm_wire.errors import Undecodable
from swarm_wire.project_state import LEASE_SECONDS, Lease, Tip


async def read_tip(link: Link, project: str) -> Tip | None:
    stored = await direct_get(link, project_state.direct_get_subject(project, project_state.TIP))
    with suppress(Undecodable):
        return decode(stored.data, Tip) if stored else None
    return None


async def has_a_lander(link: Link, project: str) -> bool:
    """One holds the lease only while the project has open tasks. It needs the broker's clock."""
    lease = await direct_get(link, project_state.direct_get_subject(project, project_state.LEASE))
    if lease is None or (link.now() - lease.at).total_seconds() >= LEASE_SECONDS:
        return False
    return bool(decode(lease.data, Lease).holder)
