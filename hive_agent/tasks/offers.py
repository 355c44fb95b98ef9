"""Follows the board, and finds the task that this agent should claim next."""

import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from hive_agent.core.wakeup import Wakeup
from hive_agent.state.settings import LiveSettings
from swarm_wire.agent_state import HEARTBEAT_SECONDS, TurnState
from swarm_wire.client.directory import DirectoryReader
from swarm_wire.client.link import Link
from swarm_wire.client.live_board import LiveBoard
from swarm_wire.client.projects import has_a_lander, read_tip
from swarm_wire.errors import SwarmError
from swarm_wire.task import Claim, Task
from swarm_wire.task_board import Board
from swarm_wire.task_states import HELD, TaskState

_LOOK_SECONDS = 2
_SILENT_SECONDS = 5
"""After the broker restarts, every holder looks offline until it has connected again."""
_LANDER_WAKES_WITHIN = timedelta(seconds=2)


@dataclass
class Offers:
    agent: str
    link: Link
    reader: DirectoryReader
    settings: LiveSettings
    live: LiveBoard

    def __post_init__(self) -> None:
        self.changed = Wakeup()
        self.is_looking = True
        """Not while the agent has a task."""
        self._has_read = False
        self.live.on_change = self.changed.notify
        self._silent: dict[Claim, float] = {}
        self._startable_up_to: dict[str, int] = {}
        self.link.on_connect(self._start_anew)
        # A holder that is slow to come back loses its task to a worker that was quicker.
        self.link.is_urgent = lambda: not self.is_looking

    @property
    def is_current(self) -> bool:
        return self._has_read and self.settings.control.in_a_project and self.link.connected

    def best(self, board: Board) -> Task | None:
        """What has been begun comes first, unless it has held up agents more than once."""
        now = time.monotonic()

        def is_free(task: Task) -> bool:
            if task.claim and now - self._silent.get(task.claim, now) < _SILENT_SECONDS:
                return False
            is_startable = task.position <= self._startable_up_to.get(task.project, -1)
            return is_startable and board.may_claim(self.agent, task)

        free = filter(is_free, _claimable(board))
        return min(free, key=_rank, default=None)

    async def follow_forever(self) -> None:
        while True:
            while not self.settings.control.in_a_project:
                await self.settings.changed.wait()
            async with self.live.listening():
                while self.settings.control.in_a_project:
                    seconds = _LOOK_SECONDS
                    with suppress(SwarmError):  # The header tells of a broker that is away.
                        seconds = await self._look()
                    await self.live.wait_for_news(seconds)
            self._has_read = False

    async def _look(self) -> int:
        """Returns how soon to look again."""
        board = await self.live.catch_up()
        self._has_read = True
        wanted = [task for task in _claimable(board) if board.may_claim(self.agent, task)]
        if self.is_looking:
            await self._find_the_silent([task.claim for task in wanted if task.claim])
            latest = {task.project: task for task in sorted(wanted, key=lambda one: one.position)}
            for project, task in latest.items():
                if task.position > self._startable_up_to.get(project, -1):
                    self._startable_up_to[project] = await self._how_far_startable(task)
        self.changed.notify()
        return _LOOK_SECONDS if wanted else HEARTBEAT_SECONDS

    async def _find_the_silent(self, claims: list[Claim]) -> None:
        silent = {}
        for claim in (one for one in claims if one.agent != self.agent):
            if (await self.reader.header(claim.agent)).turn_state == TurnState.OFFLINE:
                silent[claim] = self._silent.get(claim, time.monotonic())
        self._silent = silent

    async def _how_far_startable(self, latest: Task) -> int:
        """A task should start from what the user had committed when adding it. So it waits for the
        lander to look at the repository, unless none can."""
        if (tip := await read_tip(self.link, latest.project)) is None:
            return -1
        now = self.link.now()
        if tip.seen >= latest.position or now - latest.changed_at < _LANDER_WAKES_WITHIN:
            return tip.seen
        trouble = self.live.board.troubles.get(latest.project)
        can_look = trouble is None or trouble.stops == "nothing"
        return (
            tip.seen
            if can_look and await has_a_lander(self.link, latest.project)
            else latest.position
        )

    def _start_anew(self) -> None:
        self._silent, self._startable_up_to = {}, {}
        self.live.nudge()


def _claimable(board: Board) -> list[Task]:
    return board.in_state(TaskState.REVIEW, *HELD, TaskState.READY)


def _rank(task: Task) -> tuple[int, bool, int]:
    return max(task.setbacks, 1), task.work is None, task.position
