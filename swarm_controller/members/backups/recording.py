"""Tells the audit log of each setting, limit and schedule that a restore is about to change."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from swarm_controller.actions import schedules
from swarm_controller.store import audit
from swarm_controller.store.audited_keys import fields_of
from swarm_wire import agent_control, agent_inference, agent_schedules, swarm_pools
from swarm_wire.client.link import Link
from swarm_wire.codec import decode
from swarm_wire.errors import Undecodable
from swarm_wire.jetstream import bucket_stream
from swarm_wire.stores import Store


def _limits(value: bytes) -> Mapping[str, object]:
    fields = fields_of(agent_control.AgentControl, value)
    return {name: fields.get(name) for name in agent_control.LASTING if name != "allowances"}


def _pool(value: bytes) -> Mapping[str, object]:
    if value == b"{}":
        return {}
    pool = decode(value, swarm_pools.Pool)
    return {"shared_by": pool.name, "per": pool.per, "budget_usd": pool.usd}


_SHOWN: dict[str, Callable[[bytes], Mapping[str, object]]] = {
    bucket_stream(agent_control.BUCKET): _limits,
    bucket_stream(agent_inference.BUCKET): partial(fields_of, agent_inference.AgentInference),
    bucket_stream(agent_schedules.BUCKET): schedules.audited,
    swarm_pools.STREAM: _pool,
}


async def record(link: Link, into: Store, key: str, old: bytes, new: bytes) -> None:
    if (shown := _SHOWN.get(into.name(key))) is None:
        return
    with suppress(Undecodable):
        sides = dict(shown(old)), dict(shown(new))
        if names := [one for one in sides[0] | sides[1] if sides[0].get(one) != sides[1].get(one)]:
            before, after = ({name: side.get(name) for name in names} for side in sides)
            agents = [] if key in ("*", agent_control.TEMPLATE_KEY) else [key]
            await audit.record(link, "restore", agents, before=before, after=after)
