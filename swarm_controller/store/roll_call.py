"""Lets a command find out whether any `up` or `serve` is running."""

from contextlib import AbstractAsyncContextManager, suppress

from swarm_wire.client.link import Link, Msg, NoResponders
from swarm_wire.errors import BrokerAway

_SUBJECT = "controller.running"


def answering(link: Link) -> AbstractAsyncContextManager[None]:
    async def answer(message: Msg) -> None:
        with suppress(BrokerAway):
            await link.publish(message.reply)

    return link.subscribed(_SUBJECT, answer)


async def is_served(link: Link) -> bool:
    """One that is slow to answer counts."""
    try:
        await link.request(_SUBJECT, timeout=1)
    except BrokerAway as error:
        return not isinstance(error, NoResponders)
    return True
