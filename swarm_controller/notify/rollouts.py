"""Rollouts that have lately ended, as conditions to tell of."""

from datetime import timedelta

from swarm_controller.notify.conditions import Condition
from swarm_controller.store import buckets, rollouts
from swarm_controller.views.rollouts import figure_lines, headline
from swarm_host.config.receivers import Kind
from swarm_wire.client.link import Link
from swarm_wire.swarm_rollouts import BUCKET, ENDED, Rollout

_NEWS_FOR = timedelta(days=1)
_MEND = "see `swarm-controller rollout list`"


class EndedRollouts:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._last: object = None
        self._ended: list[Rollout] = []

    async def read(self) -> None:
        if (last := await buckets.read(self._link, BUCKET, ENDED)) != self._last:
            self._ended, self._last = list((await rollouts.read_ended(self._link)).values()), last

    @property
    def conditions(self) -> list[Condition]:
        since = self._link.now() - _NEWS_FOR
        return [
            Condition(Kind.ROLLOUT.value, agent, one.id, _text(one), _MEND)
            for one in self._ended
            if one.ended_at and one.ended_at > since
            for agent in one.canaries
        ]


def _text(rollout: Rollout) -> str:
    return "\n".join([headline(rollout), *figure_lines(rollout)])
