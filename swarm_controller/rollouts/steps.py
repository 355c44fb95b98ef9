"""Whom a rollout changes next, and how it ends. It does no I/O."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from swarm_controller.views.status import AgentStatus
from swarm_wire.agent_state import TurnState
from swarm_wire.swarm_rollouts import OpenRollout, RolloutState

_GROWTH = 5
_AT_REST = (TurnState.OFFLINE, TurnState.PAUSED, TurnState.PARKED)


def busiest_first(statuses: Iterable[AgentStatus]) -> list[str]:
    def work(one: AgentStatus) -> tuple[bool, ...]:
        can_work = one.header.turn_state not in _AT_REST
        return can_work, one.header.in_turn or one.pending > 0, one.spend_today_usd > 0

    return [one.header.agent for one in sorted(statuses, key=work, reverse=True)]


def next_size(changed: int, agents: int) -> int:
    """Five times as many, up to a half, which leaves enough to compare with. Then all."""
    half = agents // 2
    return agents if changed >= half else min(changed * _GROWTH, half)


def spread(held: OpenRollout, by_work: Sequence[str], now: datetime) -> OpenRollout:
    """`by_work` are the agents that it has not changed. It takes every other one, so that both
    groups have work."""
    rollout = held.rollout
    size = next_size(len(rollout.changed), len(rollout.agents))
    if size >= len(rollout.agents):
        return promoted(held, rollout.reason)
    more = [*by_work[::2], *by_work[1::2]][: size - len(rollout.changed)]
    held = changing(held, more, now)
    reason = f"it has gone on to {size} of {len(rollout.agents)} agents"
    return replace(held, rollout=replace(held.rollout, state=RolloutState.SPREADING, reason=reason))


def with_new_canaries(held: OpenRollout, by_work: Sequence[str], now: datetime) -> OpenRollout:
    """In place of those that were all taken out."""
    canaries = tuple(by_work[: min(len(held.rollout.canaries), len(by_work) - 1)])
    held = changing(held, canaries, now)
    rollout = replace(held.rollout, state=RolloutState.CANARY, canaries=canaries)
    return replace(held, rollout=rollout)


def changing(held: OpenRollout, agents: Sequence[str], now: datetime) -> OpenRollout:
    rollout = replace(held.rollout, changed=(*held.rollout.changed, *agents))
    return replace(held, rollout=rollout, unwritten=(*held.unwritten, *agents), step_began=now)


def promoted(held: OpenRollout, reason: str) -> OpenRollout:
    changed = set(held.rollout.changed)
    rest = [agent for agent in held.rollout.agents if agent not in changed]
    held = changing(held, rest, held.step_began)
    return replace(held, rollout=replace(held.rollout, reason=reason), ending=RolloutState.DONE)


def put_back(held: OpenRollout, ending: RolloutState, reason: str) -> OpenRollout:
    rollout = replace(held.rollout, reason=reason)
    return replace(held, rollout=rollout, unwritten=rollout.changed, ending=ending)
