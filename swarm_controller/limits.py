"""The guards on mail. Senders check some, and the recipient's mailbox holds the others."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import anyio
import msgspec

from swarm_controller import buckets, jetstream, mailboxes
from swarm_controller.roster import Roster
from swarm_wire import agent_control
from swarm_wire.agent_control import (
    BUCKET,
    MAX_LIMIT,
    MAX_QUESTION_SECONDS,
    AgentControl,
)
from swarm_wire.client.link import Link
from swarm_wire.errors import InvalidInput, SwarmError

if TYPE_CHECKING:
    from nats.aio.msg import Msg

_log = logging.getLogger(__name__)

_TIGHTEN_SECONDS = 0.5
_ANY = "*"
_SWARM_WIDE = ("max_body_bytes", "max_hops")


@dataclass(frozen=True)
class LimitsChange:
    agent: str
    limits: AgentControl
    draining: bool
    """Its mailbox holds more than a new cap. The cap follows the mail down as it is handled."""


def check(fields: Mapping[str, object], *, whole_swarm: bool) -> None:
    for name, value in fields.items():
        if name in _SWARM_WIDE and not whole_swarm:
            raise InvalidInput(f"{name} is the same for the whole swarm; name no agents")
        try:
            msgspec.convert({name: value}, AgentControl)
        except msgspec.ValidationError:
            most = MAX_QUESTION_SECONDS if name == "question_seconds" else MAX_LIMIT
            raise InvalidInput(f"{name} must be from 0 (off) to {most}") from None


async def write(link: Link, agent: str, fields: Mapping[str, object]) -> LimitsChange:
    limits, revision = await buckets.set_fields(link, BUCKET, agent, AgentControl, fields)
    await buckets.signal(link, BUCKET, agent, revision)
    return LimitsChange(agent, limits, await mailboxes.shape(link, agent))


async def tighten_forever(link: Link, loose: Iterable[str] | None) -> None:
    """Lowers the caps of loose mailboxes as they drain. With None, any may be loose."""
    todo, changed, roster = {_ANY} if loose is None else set(loose), asyncio.Event(), Roster(link)

    async def on_write(message: "Msg") -> None:
        todo.add(message.subject.rpartition(".")[2])
        changed.set()

    async with link.subscribed(agent_control.key_subject("*"), on_write):
        while True:
            if not todo:
                changed.clear()
                await changed.wait()
            await anyio.sleep(_TIGHTEN_SECONDS)
            batch = set(todo)
            todo -= batch
            try:
                if _ANY in batch:
                    batch = set(
                        filter(None, map(mailboxes.owner, await jetstream.all_streams(link)))
                    )
                for agent in batch & (await roster.directory()).agents.keys():
                    if await mailboxes.shape(link, agent):
                        todo.add(agent)
            except SwarmError as error:
                _log.debug("cannot tighten the mailboxes: %s", error)
                todo |= batch
