"""Keeps an agent to its allowances of shared budgets, and asks for more."""

from collections.abc import Callable

import anyio

from hive_agent.core.wakeup import Wakeup
from hive_agent.state.progress import ProgressKeeper
from hive_agent.state.settings import LiveSettings
from hive_agent.state.shown_state import Hold
from swarm_wire.agent_control import LOW_BUDGET_SHARE, Allowance, PoolLevel
from swarm_wire.agent_state import TurnState
from swarm_wire.alerts import Alert, AlertCode

WAIT_SECONDS = 15
"""How long a call waits for more, or for the broker, before the agent parks."""

_BROKER_SECONDS = 5
_RAISE_IT = "raise it with `set-budget --shared`, for the same agents and the same `--per`"


class Allowances:
    def __init__(self, settings: LiveSettings, progress: ProgressKeeper) -> None:
        self._settings = settings
        self._progress = progress
        self.changed = Wakeup()
        self._waited_out: list[Allowance] = []
        self._cut_off_at: int | None = None
        """The control key's count of answers. The next answer ends it."""

    @property
    def hold(self) -> Hold | None:
        for one in self._settings.control.allowances.values():
            if one.level == PoolLevel.SPENT:
                why, mend = f"{one.pool} is spent", _RAISE_IT + ", or wait" * bool(one.until)
                return Hold(
                    TurnState.PARKED, why, one.until, Alert(AlertCode.BUDGET_SPENT, why, mend)
                )
            if self._cut_off_at == self._settings.control_key.answers:
                why = f"it cannot reach the broker to draw on {one.pool}"
                return _parked(why, "run `doctor`; it tries again by itself")
            if one in self._waited_out:
                why = f"it has used its allowance of {one.pool}, and has been given no more"
                return _parked(why, "see that `up` or `serve` is running; it goes on by itself")
        return None

    @property
    def alerts(self) -> list[Alert]:
        mend = f"see `swarm-controller budgets`; {_RAISE_IT}, or its agents park at the limit"
        return [
            Alert(AlertCode.BUDGET_LOW, f"{LOW_BUDGET_SHARE:.0%} of {one.pool} is spent", mend)
            for one in self._settings.control.allowances.values()
            if one.level == PoolLevel.LOW
        ]

    async def draw(self, is_held: Callable[[], bool]) -> None:
        """Returns once one more call may begin, or there is a hold. `Allowance` has the rule."""
        give_up = anyio.current_time() + WAIT_SECONDS
        while self._settings.control.allowances and not is_held():
            used_up = await self._used_up()
            if used_up == {}:
                return
            if used_up:
                self._progress.set_wants({key: one.serial for key, one in used_up.items()})
            if anyio.current_time() < give_up:
                await self._settings.changed.wait(at_most=1)
                continue
            self._waited_out = list((used_up or {}).values())
            self._cut_off_at = None if used_up else self._settings.control_key.answers
            self.changed.notify()

    async def _used_up(self) -> dict[str, Allowance] | None:
        """None if the broker cannot say."""
        with anyio.move_on_after(_BROKER_SECONDS):
            await self._progress.flush()
            if await self._settings.read_control():
                total, control = self._progress.value.total_usd, self._settings.control
                return {key: one for key, one in control.allowances.items() if total >= one.up_to}
        return None


def _parked(why: str, mend: str) -> Hold:
    return Hold(TurnState.PARKED, why, alert=Alert(AlertCode.ALLOWANCE_USED, why, mend))
