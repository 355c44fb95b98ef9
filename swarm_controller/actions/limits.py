"""The limits on mail. Senders check some, and the recipient's mailbox holds the others."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import anyio
import msgspec

from swarm_controller.store import control_keys, jetstream, mailboxes
from swarm_controller.store.control_keys import ControlChange
from swarm_controller.store.counting import for_each
from swarm_controller.store.directory import DirectoryReader
from swarm_wire import agent_control
from swarm_wire.agent_control import LIMITS, AgentControl
from swarm_wire.client.link import Link
from swarm_wire.declared import declared
from swarm_wire.errors import InvalidInput, SwarmError
from swarm_wire.names import suggest

if TYPE_CHECKING:
    from nats.aio.msg import Msg

_log = logging.getLogger(__name__)

_TIGHTEN_SECONDS = 0.5
_ANY = "*"


@dataclass(frozen=True)
class LimitsChange:
    agent: str
    limits: AgentControl
    draining: bool
    """Its mailbox holds more than a new cap. The cap follows the mail down as it is handled."""


def parse_limits(given: Mapping[str, object], *, whole_swarm: bool) -> dict[str, object]:
    """Leaves out those that are None."""
    fields = {name: value for name, value in given.items() if value is not None}
    for name, value in fields.items():
        if name not in LIMITS:
            raise InvalidInput(f"{name[:80]!r} is not a limit", suggest(name, LIMITS))
        if LIMITS[name].swarm_wide and not whole_swarm:
            raise InvalidInput(f"{name} is the same for the whole swarm", "name no agents")
        try:
            msgspec.convert({name: value}, AgentControl)
        except msgspec.ValidationError:
            bound = declared(AgentControl, msgspec.Meta).get(name)
            allowed = f"from 0 (off) to {bound.le}" if bound else "true or false"
            raise InvalidInput(f"{name} must be {allowed}") from None
    return fields


async def write_limits(
    link: Link, agents: list[str], fields: Mapping[str, object]
) -> list[LimitsChange]:
    async def shape(one: ControlChange) -> LimitsChange:
        return LimitsChange(one.agent, one.control, await mailboxes.shape(link, one.agent))

    changes = await control_keys.change(link, "set-limits", agents, lambda _: fields)
    return await for_each("setting up mailboxes", shape, changes, at_once=8)


async def tighten_forever(link: Link, draining: Iterable[str] | None) -> None:
    """Lowers the caps of draining mailboxes as they drain. With None, any may be draining."""
    todo, changed, reader = (
        {_ANY} if draining is None else set(draining),
        asyncio.Event(),
        DirectoryReader(link),
    )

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
                for agent in batch & (await reader.directory()).agents.keys():
                    if await mailboxes.shape(link, agent):
                        todo.add(agent)
            except SwarmError as error:
                _log.debug("cannot tighten the mailboxes: %s", error)
                todo |= batch
