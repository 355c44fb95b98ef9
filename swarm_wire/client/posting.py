"""Puts one message in a mailbox, through a broker restart if need be."""

import time
from collections.abc import Awaitable, Callable

import anyio

from swarm_wire import agent_mail, limits
from swarm_wire.agent_mail import Content
from swarm_wire.client.batches import Batches
from swarm_wire.client.streams import JetStreamError
from swarm_wire.codec import encode
from swarm_wire.errors import BrokerAway, KeyRefused, MailCode, MailRefused

PATIENCE_SECONDS = 10.0

_ROOM_FOR_HEADERS = 256
_SHUT = 10054
"""Too large. We check the size, so the controller has shut the mailbox to lower a cap."""
# The other is a cluster that is still storing this very id.
_PASSING = (_SHUT, 10158)


async def post(
    batches: Batches,
    sender: str,
    to: str,
    content: Content,
    check_route: Callable[[str, bool], Awaitable[None]],
) -> bool:
    """Returns whether the broker already had it. Raises `MailRefused`.

    `check_route` is called before each try with `to`, and whether to read the directory afresh: a
    removed recipient and a cut link look, from here, just like a broker that is away.
    """
    payload = encode(content)
    if len(payload) + _ROOM_FOR_HEADERS > agent_mail.MAX_MESSAGE_BYTES:
        advice = "No mailbox takes a message of more than 1 MiB, as JSON. Send it in parts."
        raise MailRefused(MailCode.INVALID_BODY, advice)
    give_up, delay, retrying = time.monotonic() + PATIENCE_SECONDS, 0.02, False
    while True:
        try:
            await check_route(to, retrying)
            subject = agent_mail.subject_for(to, sender, content)
            return await batches.store(to, subject, payload, content.id)
        except KeyRefused as error:
            raise MailRefused(MailCode.FORBIDDEN, f"Mail cannot be sent: {error}.") from None
        except (BrokerAway, JetStreamError) as error:
            if isinstance(error, JetStreamError) and error.code not in _PASSING:
                raise _refusal(to, error) from None
            if time.monotonic() >= give_up:
                raise _unavailable(to, error) from None
        await anyio.sleep(delay)
        delay, retrying = min(delay * 2, 0.5), True


def _unavailable(to: str, error: BrokerAway | JetStreamError) -> MailRefused:
    if isinstance(error, JetStreamError) and error.code == _SHUT:
        advice = f"The mailbox of {to} is shut until the operator runs `apply`."
    else:
        advice = f"The message may not have been stored ({error}). Try again later."
    return MailRefused(MailCode.UNAVAILABLE, advice)


def _refusal(to: str, error: JetStreamError) -> MailRefused:
    # The two caps share a code, and differ only in their text.
    if error.cap_met and "per subject" in error.description:
        return limits.inflight_full(to)
    if error.cap_met and "maximum messages" in error.description:
        return limits.inbox_full(to)
    return MailRefused(MailCode.UNAVAILABLE, f"Nothing was stored: {error}. Try again later.")
