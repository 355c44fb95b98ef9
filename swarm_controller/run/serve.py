"""`serve`: the part of the controller that stays running. No agent depends on it."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from swarm_controller.actions import limits
from swarm_controller.actions.lost_mail import report_forever
from swarm_controller.controller import Controller
from swarm_controller.dashboard.app import application
from swarm_controller.dashboard.server import serve_forever
from swarm_controller.dashboard.site import Site
from swarm_controller.dashboard.stream import LiveViewers
from swarm_controller.landing.service import land_forever
from swarm_controller.notify.notifier import notify_forever
from swarm_controller.pools.service import allot_forever
from swarm_controller.rollouts.service import roll_out_forever
from swarm_controller.store import audit_outbox, roll_call
from swarm_controller.store.access import Access
from swarm_controller.store.transcript_room import make_room_forever
from swarm_host.lifetime import task_group
from swarm_wire.client.event_log import kept_log
from swarm_wire.errors import BrokerAway
from swarm_wire.names import OPERATOR


@asynccontextmanager
async def serving(
    access: Access, site: Site, draining: Iterable[str] | None = None
) -> AsyncIterator[None]:
    """It may start before the broker. `draining` are the mailboxes to tighten, if that is known."""
    link = access.link()
    with suppress(BrokerAway):
        await link.connect()
    try:
        async with (
            kept_log(link, OPERATOR) as events,
            roll_call.answering(link),
            task_group() as tasks,
        ):
            controller, viewers = Controller(link, events, access.swarm), LiveViewers(link)
            tasks.start_soon(link.keep)
            tasks.start_soon(limits.tighten_forever, link, draining)
            tasks.start_soon(report_forever, link, events)
            tasks.start_soon(notify_forever, access.swarm, link)
            tasks.start_soon(make_room_forever, link)
            tasks.start_soon(land_forever, access.swarm, link)
            tasks.start_soon(allot_forever, link)
            tasks.start_soon(roll_out_forever, link)
            tasks.start_soon(audit_outbox.send_forever, access.swarm, link)
            tasks.start_soon(viewers.run)
            app = application(controller, viewers, site)
            tasks.start_soon(serve_forever, app, site.listener)
            yield
    finally:
        await link.close()
