"""Everything that an operator does with rollouts."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import anyio
import msgspec

from swarm_controller.rollouts import steps, writing
from swarm_controller.store import audit, jetstream, rollouts, selection
from swarm_controller.store.directory import DirectoryReader
from swarm_controller.store.rollouts import ById
from swarm_controller.store.selection import Agents
from swarm_controller.views import status
from swarm_controller.views.inference import who_chooses_its_model
from swarm_controller.views.status import AgentStatus
from swarm_wire.agent_inference import Source, parse_effort, parse_model
from swarm_wire.client.link import Link
from swarm_wire.errors import BrokerAway, InvalidInput, SwarmError
from swarm_wire.names import listed
from swarm_wire.swarm_rollouts import (
    MAX_OPEN,
    MAX_TURNS,
    Bounds,
    OpenRollout,
    Rollout,
    RolloutState,
    Values,
)

_Rollouts: TypeAlias = list[Rollout]
_DEFAULT = Bounds()
_MAX_RATIO = 1000
_LOOK_SECONDS = 0.25


class UnknownRollout(SwarmError):
    """The swarm has no rollout of that id."""


class Rollouts:
    """`Controller.rollouts`. Only judging them needs `up` or `serve` to be running."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._reader = DirectoryReader(link)

    async def start(
        self,
        agents: Agents,
        *,
        model: str | None = None,
        effort: str | None = None,
        canary: int | None = None,
        turns: int = _DEFAULT.turns,
        max_cost_ratio: float = _DEFAULT.max_cost_ratio,
        max_failure_rate: float = _DEFAULT.max_failure_rate,
        max_time_ratio: float = _DEFAULT.max_time_ratio,
    ) -> Rollout:
        """Returns once the canaries have the new settings: two, or one of fewer than four agents.

        It leaves out agents that have those settings already, or that choose their own model.
        """
        values = _checked_values(model, effort)
        bounds = _checked(Bounds(turns, max_cost_ratio, max_failure_rate, max_time_ratio))
        names = selection.select(selection.parse(agents), await self._reader.directory())
        _check_room(await rollouts.read_open(self._link), names)
        found = await status.read(self._link, self._reader, names)
        found = [one for one in found if _would_change(one, values)]
        count = _canary_count(canary, len(found))
        before = {
            one.header.agent: {name: getattr(one.requested, name) for name in values}
            for one in found
        }
        canaries, now = tuple(steps.busiest_first(found)[:count]), self._link.now()
        rollout = Rollout(
            id=secrets.token_hex(4),
            reason="nobody has judged it yet, which takes a running `up` or `serve`",
            model=values.get("model"),
            effort=values.get("effort"),
            bounds=bounds,
            by=audit.actor(),
            started_at=now,
            agents=tuple(before),
            canaries=canaries,
            changed=canaries,
        )

        def add(under_way: ById) -> ById:
            _check_room(under_way, names)
            return under_way | {rollout.id: OpenRollout(rollout, before, now, canaries)}

        after = {**values, "canaries": canaries, **msgspec.structs.asdict(bounds)}
        about = f"rollout {rollout.id}"
        await audit.record(self._link, "rollout start", before, about=about, after=after)
        await rollouts.change_open(self._link, add)
        return await writing.carry_out(self._link, rollout.id)

    async def list(self) -> _Rollouts:
        """Those that are open, and the last 64 that have ended. The oldest is first."""
        found = {name: one.rollout for name, one in (await rollouts.read_open(self._link)).items()}
        found |= await rollouts.read_ended(self._link)
        return sorted(found.values(), key=lambda one: one.started_at)

    async def get(self, rollout_id: str) -> Rollout:
        for rollout in await self.list():
            if rollout.id == rollout_id.strip().lower():
                return rollout
        raise UnknownRollout(f"no rollout has the id {rollout_id[:80]!r}", "see `rollout list`")

    async def promote(self, rollout_id: str) -> Rollout:
        """Changes all of its agents now, with no more evidence."""
        reason = f"{audit.actor()} promoted it"
        return await self._end(rollout_id, "promote", lambda held: steps.promoted(held, reason))

    async def abort(self, rollout_id: str) -> Rollout:
        """Puts back what each agent had."""
        how = RolloutState.ABORTED, f"{audit.actor()} aborted it"
        return await self._end(rollout_id, "abort", lambda held: steps.put_back(held, *how))

    async def wait(self, rollout_id: str, *, timeout: float | None = None) -> Rollout:
        """Until it has ended, or the time is up."""
        rollout = await self.get(rollout_id)
        with anyio.move_on_after(timeout):
            while rollout.ended_at is None:
                await anyio.sleep(_LOOK_SECONDS)
                with suppress(BrokerAway):
                    held = (await rollouts.read_open(self._link)).get(rollout.id)
                    rollout = held.rollout if held else await self.get(rollout.id)
        return rollout

    async def _end(
        self, rollout_id: str, verb: str, ended: Callable[[OpenRollout], OpenRollout]
    ) -> Rollout:
        await jetstream.sync_clock(self._link)
        name = (await self.get(rollout_id)).id

        def edit(under_way: ById) -> ById:
            if name not in under_way or under_way[name].ending:
                raise SwarmError(f"the rollout {name} has ended", "see `rollout list`")
            return under_way | {name: ended(under_way[name])}

        now = await rollouts.read_open(self._link)
        after, rollout = {"state": edit(now)[name].ending}, now[name].rollout
        about, before = f"rollout {name}", {"state": rollout.state}
        await audit.record(
            self._link, f"rollout {verb}", rollout.agents, about=about, before=before, after=after
        )
        await rollouts.change_open(self._link, edit)
        return await writing.carry_out(self._link, name)


def _checked_values(model: str | None, effort: str | None) -> Values:
    values: Values = {} if model is None else {"model": parse_model(model)}
    values |= {} if effort is None else {"effort": parse_effort(effort).value}
    if not values:
        raise InvalidInput("there is nothing to try", "give --model, --effort or both")
    return values


def _checked(bounds: Bounds) -> Bounds:
    if not (isinstance(bounds.turns, int) and 1 <= bounds.turns <= MAX_TURNS):
        raise InvalidInput(f"--turns is from 1 to {MAX_TURNS}")
    if not 0 <= bounds.max_failure_rate <= 1:
        raise InvalidInput("--max-failure-rate is a share from 0 to 1, such as 0.1")
    for name, ratio in (("cost", bounds.max_cost_ratio), ("time", bounds.max_time_ratio)):
        if not 0 < ratio <= _MAX_RATIO:
            raise InvalidInput(f"--max-{name}-ratio is above 0 and at most {_MAX_RATIO}")
    return bounds


def _check_room(under_way: ById, agents: list[str]) -> None:
    for name, held in under_way.items():
        if taken := held.before.keys() & agents:
            mend = f"wait for it, or run `rollout abort {name}`"
            raise SwarmError(f"the rollout {name} holds {listed(taken, 5)}", mend)
    if len(under_way) >= MAX_OPEN:
        raise SwarmError(f"{MAX_OPEN} rollouts are open", "let one end first")


def _would_change(status: AgentStatus, values: Values) -> bool:
    def present(name: str) -> object:
        is_its_own = getattr(status.header, f"{name}_source") is not Source.SWARM
        return getattr(status.requested, name) or (is_its_own and getattr(status.header, name))

    has_them = all(present(name) == value for name, value in values.items())
    return not (has_them or who_chooses_its_model(status.header))


def _canary_count(given: int | None, agents: int) -> int:
    if agents < 2:
        problem = f"that would change {agents} agent(s), which leaves none to compare with"
        raise InvalidInput(problem, "name more, or use `set-model`")
    count = (2 if agents >= 4 else 1) if given is None else given
    if not 1 <= count < agents:
        problem = f"--canary is from 1 to {agents - 1}, since it would change {agents} agents"
        raise InvalidInput(problem, "it needs others to compare with")
    return count
