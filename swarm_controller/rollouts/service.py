"""The loop that `up` and `serve` run: judges each open rollout, and takes its next step."""

import logging
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio
from msgspec.structs import replace

from swarm_controller.rollouts import evidence, steps, writing
from swarm_controller.rollouts.history import History
from swarm_controller.rollouts.parks import Others
from swarm_controller.store import rollouts
from swarm_controller.store.directory import DirectoryReader
from swarm_controller.views import status
from swarm_wire.agent_state import TurnState
from swarm_wire.agent_turns import PARKS
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.client.live_board import LiveBoard
from swarm_wire.errors import BrokerAway, SwarmError
from swarm_wire.names import OPERATOR
from swarm_wire.swarm_rollouts import OpenRollout, RolloutState

if TYPE_CHECKING:
    from swarm_controller.rollouts.verdict import Verdict

_log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
_MAX_HEADERS = 50


async def roll_out_forever(link: Link) -> None:
    runs, said = dict[str, _Run](), None
    while True:
        started = time.monotonic()
        try:
            under_way = await rollouts.read_open(link)
            runs = {name: runs.get(name) or _Run(link, one) for name, one in under_way.items()}
            for name, held in under_way.items():
                with suppress(writing.Outdated):
                    await runs[name].advance(held)
        except BrokerAway:
            pass
        except SwarmError as error:
            if said != (said := str(error)):
                _log.warning("rollouts stand still: %s", error)
        # However large the swarm, this takes a third of the time at most.
        await anyio.sleep(max(_LOOK_SECONDS, min(2 * (time.monotonic() - started), 5)))


class _Run:
    def __init__(self, link: Link, held: OpenRollout) -> None:
        self._link = link
        self._reader = DirectoryReader(link)
        self._history = History(link, held.rollout)
        self._live = LiveBoard(link, OPERATOR)
        self._judged: object = None

    async def advance(self, held: OpenRollout) -> None:
        members = (await self._reader.directory()).agents
        if not (held.unwritten or held.ending or held.before.keys() - members.keys()):
            if (after := await self._next_step(held)) == held:
                return
            await writing.store(self._link, held, after)
        await writing.carry_out(self._link, held.rollout.id)

    async def _next_step(self, held: OpenRollout) -> OpenRollout:
        rollout, changed = held.rollout, set(held.rollout.changed)
        rest = [agent for agent in rollout.agents if agent not in changed]
        if len(rest) < (1 if changed else 2):
            why = "too few of its agents are left to compare"
            return steps.put_back(held, RolloutState.ABORTED, why)
        if not changed:
            return steps.with_new_canaries(held, await self._by_work(rest), self._link.now())
        if (verdict := await self._judge(held, rest)) is None:
            return held
        held = replace(
            held, rollout=replace(rollout, reason=verdict.reason, figures=verdict.figures)
        )
        if verdict.goes_back:
            return steps.put_back(held, RolloutState.ROLLED_BACK, verdict.reason)
        if verdict.goes_on:
            return steps.spread(held, await self._by_work(rest), self._link.now())
        return held

    async def _judge(self, held: OpenRollout, rest: list[str]) -> "Verdict | None":
        """None if nothing has happened since the stored verdict."""
        has_news = await self._history.catch_up()
        board = await self._live.catch_up() if self._history.has_tasks else None
        state = held, self._live.position
        if not (has_news or held.rollout.figures.new.parks or state != self._judged):
            return None
        found = evidence.gather(held, self._history.turns, board, self._link.now())
        others = await self._others(rest) if found.new.with_result(*PARKS) else Others()

        def judge() -> "Verdict":
            from swarm_controller.rollouts import verdict  # In the thread, since it is slow.

            is_first = held.rollout.state is RolloutState.CANARY
            return verdict.judge(found, others, held.rollout.bounds, is_first_step=is_first)

        verdict = await anyio.to_thread.run_sync(judge)
        is_stored = (verdict.reason, verdict.figures) == (held.rollout.reason, held.rollout.figures)
        self._judged = state if is_stored else None
        return verdict

    async def _others(self, rest: list[str]) -> Others:
        """By a sample, which begins with those whose last turn has parked them."""
        turns = self._history.turns
        parked = {agent for agent, some in turns.items() if some and some[-1].result in PARKS}
        sample = sorted(rest, key=lambda agent: agent not in parked)[:_MAX_HEADERS]
        headers = await fan_out(self._reader.header, sample)
        held_up = (
            one.agent for one in headers if one.in_turn or one.turn_state == TurnState.PARKED
        )
        return Others(any(one.in_turn for one in headers), frozenset(held_up))

    async def _by_work(self, agents: list[str]) -> list[str]:
        return steps.busiest_first(await status.read(self._link, self._reader, agents))
