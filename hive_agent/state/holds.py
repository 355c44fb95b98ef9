"""What keeps all of an agent's conversations from working: a pause, a budget, or a shutdown.

A pause cuts running work at once. A budget lets each conversation finish the model call that it
is in. A shutdown lets it finish its turn, within a grace period.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import anyio

from hive_agent.core.wakeup import Wakeup
from hive_agent.state.allowances import Allowances
from hive_agent.state.progress import ProgressKeeper
from hive_agent.state.settings import LiveSettings
from hive_agent.state.shown_state import Hold
from swarm_wire.agent_control import AgentControl
from swarm_wire.agent_state import TurnState
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.link import Link
from swarm_wire.money import dollars
from swarm_wire.periods import Period


def hold(control: AgentControl, spent_today: float, now: datetime) -> Hold | None:
    if control.paused:
        return Hold(TurnState.PAUSED, control.pause_reason or "the operator paused it")
    if control.budget_usd is not None and spent_today >= control.budget_usd:
        midnight = Period.DAY.end(now, control.zone)
        reason = f"its daily budget of {dollars(control.budget_usd)} is spent"
        mend = f"raise it with `set-budget`, or wait for midnight {control.timezone}"
        return Hold(TurnState.PARKED, reason, midnight, Alert(AlertCode.BUDGET_SPENT, reason, mend))
    return None


class Holds:
    def __init__(self, link: Link, settings: LiveSettings, progress: ProgressKeeper) -> None:
        self._link = link
        self._settings = settings
        self._progress = progress
        self.allowances = Allowances(settings, progress)
        self.changed = Wakeup(settings.changed, progress.changed, self.allowances.changed)
        self._work_ended = Wakeup()
        self._pausable: set[anyio.CancelScope] = set()
        self.busy = 0
        self.stopping = False

    @property
    def hold(self) -> Hold | None:
        if unfit := self._settings.role.unfit:
            return Hold(TurnState.PARKED, unfit.text, alert=unfit)
        own = hold(self._settings.control, self._progress.spent_today, self._link.now())
        return own or self.allowances.hold

    @property
    def is_informed(self) -> bool:
        """An agent that is new to a hive must first learn its state."""
        settings = self._settings
        return (
            settings.control_key.known and settings.role.is_in_effect and self._progress.caught_up
        )

    @property
    def may_start(self) -> bool:
        """Whether new work may start."""
        return self.is_informed and not self.stopping and self.hold is None

    @contextmanager
    def working(self) -> Iterator[None]:
        """A shutdown waits for the block."""
        self.busy += 1
        try:
            yield
        finally:
            self.busy -= 1
            self._work_ended.notify()

    @contextmanager
    def until_paused(self) -> Iterator[anyio.CancelScope]:
        with anyio.CancelScope() as scope:
            self._pausable.add(scope)
            try:
                self._cut_if_paused()
                yield scope
            finally:
                self._pausable.remove(scope)

    async def watch_forever(self) -> None:
        while True:
            self._cut_if_paused()
            await self._settings.changed.wait()

    async def finish_work(self) -> None:
        """Lets no more start, and waits for what is running."""
        self.stopping = True
        self.changed.notify()
        while self.busy:
            await self._work_ended.wait()

    def _cut_if_paused(self) -> None:
        if self._settings.control.paused:
            for scope in self._pausable:
                scope.cancel()
