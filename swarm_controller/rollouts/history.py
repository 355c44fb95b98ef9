"""Keeps up with the turns of one rollout's agents."""

from collections import defaultdict, deque
from contextlib import aclosing
from datetime import timedelta
from functools import partial

from swarm_controller.rollouts.evidence import Turns
from swarm_controller.store import jetstream
from swarm_controller.views import turns
from swarm_wire.agent_turns import STREAM, TurnRecord, TurnResult, subject
from swarm_wire.client.link import Link
from swarm_wire.swarm_rollouts import MAX_TURNS, Rollout

_EARLIER = timedelta(days=7)
_EARLIER_TURNS = 100


class History:
    def __init__(self, link: Link, rollout: Rollout) -> None:
        self._link = link
        self._rollout = rollout
        self._agents = set(rollout.agents)
        self._earlier = defaultdict[str, deque[TurnRecord]](partial(deque, maxlen=_EARLIER_TURNS))
        self._since = defaultdict[str, deque[TurnRecord]](partial(deque, maxlen=2 * MAX_TURNS))
        self._position: int | None = None
        self.has_tasks = False

    @property
    def turns(self) -> Turns:
        """The latest of each agent's own."""
        agents = self._earlier.keys() | self._since.keys()
        return {agent: [*self._earlier[agent], *self._since[agent]] for agent in agents}

    async def catch_up(self) -> bool:
        """Returns whether there may be any that are new."""
        link = self._link
        info = await jetstream.stream_info(link, STREAM)
        if (end := info.state.last_seq if info else 0) == self._position:
            return False
        if self._position is None or end < self._position:
            age = link.now() - self._rollout.started_at + _EARLIER
            async with aclosing(turns.read(link, list(self._agents), age)) as found:
                async for agent, turn in found:
                    self._add(agent, turn)
        else:
            async with aclosing(
                jetstream.walk(link, STREAM, subject("*"), self._position + 1)
            ) as new:
                async for stored in new:
                    for agent, turn in turns.records_in(stored.subject, stored.data):
                        self._add(agent, turn)
                    if stored.seq >= end:
                        break
        self._position = end
        return True

    def _add(self, agent: str, turn: TurnRecord) -> None:
        if agent in self._agents and not (turn.is_a_subagents or turn.result == TurnResult.ASIDE):
            is_earlier = turn.ended_at < self._rollout.started_at
            kept = (self._earlier if is_earlier else self._since)[agent]
            if all(one.id != turn.id for one in kept):
                kept.append(turn)
            self.has_tasks |= not is_earlier and turn.task is not None
