"""`serve`: the part of the controller that stays running. No agent depends on it."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from swarm_controller import limits, lost_mail
from swarm_controller.connection import Access
from swarm_controller.controller import Controller
from swarm_controller.dashboard.app import application
from swarm_controller.dashboard.entrance import Entrance
from swarm_controller.dashboard.server import serve_forever
from swarm_controller.dashboard.stream import Audience
from swarm_host.lifetime import task_group
from swarm_wire.client.event_log import kept_log
from swarm_wire.errors import BrokerAway
from swarm_wire.names import OPERATOR


@asynccontextmanager
async def serving(
    access: Access, entrance: Entrance, loose: Iterable[str] | None = None
) -> AsyncIterator[None]:
    """It may start before the broker. `loose` are the mailboxes to tighten, if that is known."""
    link = access.link()
    with suppress(BrokerAway):
        await link.connect()
    try:
        async with kept_log(link, OPERATOR) as events, task_group() as tasks:
            controller, audience = Controller(link, events), Audience(link)
            tasks.start_soon(link.keep)
            tasks.start_soon(limits.tighten_forever, link, loose)
            tasks.start_soon(lost_mail.report_forever, link, events)
            tasks.start_soon(audience.run)
            app = application(controller, audience, entrance)
            tasks.start_soon(serve_forever, app, entrance.listener)
            yield
    finally:
        await link.close()
