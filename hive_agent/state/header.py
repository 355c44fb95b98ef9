"""Publishes the turn-state header, on each change and as a heartbeat."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import anyio
from msgspec.structs import asdict, replace

from hive_agent.core.spec import Spec
from hive_agent.core.wakeup import Wakeup
from hive_agent.state.alerts import Alerts, fit, for_header
from hive_agent.state.holds import Holds
from hive_agent.state.incidents import Incidents
from hive_agent.state.progress import ProgressKeeper
from hive_agent.state.settings import LiveSettings
from hive_agent.state.shown_state import ShownState, shown_state
from swarm_wire import __version__, agent_state
from swarm_wire.agent_control import CAPS, DEFAULT_BUDGET_USD
from swarm_wire.agent_inference import Effective
from swarm_wire.agent_state import Header, TurnState
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.link import Link
from swarm_wire.codec import encode
from swarm_wire.errors import SwarmError

_SPEND_WAITS_SECONDS = 0.02


@dataclass
class HeaderPublisher:
    spec: Spec
    link: Link
    settings: LiveSettings
    progress: ProgressKeeper
    holds: Holds
    alerts: Alerts
    incidents: Incidents

    def __post_init__(self) -> None:
        sources = (self.holds, self.alerts, self.incidents)
        self._changed = Wakeup(*(source.changed for source in sources))
        self._started = time.monotonic()
        self._own = ShownState(TurnState.IDLE)
        self._turn: tuple[str, Effective, int] | None = None
        self._in_effect: dict[Effective, Effective] = {}
        self._budget_warning = "", ""
        self._waits_for_an_answer = False
        self._facts: dict[str, Any] = {"subagents": 0, "questions": 0}
        self._last: Header | None = None
        self._since = self.link.now()

    def begin_turn(self, turn: str) -> Effective:
        """Fixes what the turn runs on. The header shows that until the turn ends."""
        self._turn = (turn, self.settings.effective, self.settings.revision)
        self.enter(TurnState.THINKING)
        return self.settings.effective

    def show_in_effect(self, given: Effective, really: Effective) -> None:
        """Shows what a harness has made of a setting, for as long as that is the setting."""
        if self._in_effect.get(given, given) != really:
            self._in_effect = {given: really}
            self._changed.notify()

    def enter(self, state: TurnState | ShownState, reason: str = "") -> None:
        own = state if isinstance(state, ShownState) else ShownState(state, reason)
        if not own.in_turn:
            self._turn = None
        if own != self._own:
            self._own = own
            self._changed.notify()

    def warn_of_budget(self, why: str) -> None:
        """An alert that shows while there is a budget, until the agent is given another model."""
        self._budget_warning = self.settings.effective.model, why
        self._changed.notify()

    def show_questions(self, count: int, *, waits: bool) -> None:
        self._waits_for_an_answer = waits
        self.show(questions=count)

    def show(self, **facts: object) -> None:
        """`facts` are fields of `Header`."""
        if (now := self._facts | facts) != self._facts:
            self._facts = now
            self._changed.notify()

    async def publish_changes_forever(self) -> None:
        while True:
            # Before the first heartbeat, the settings may not have been read.
            while (last := self._last) and (header := self._header()) != last:
                if replace(header, spend_today_usd=last.spend_today_usd) == last:
                    # The turn's end often follows, and then one header tells of both.
                    await anyio.sleep(_SPEND_WAITS_SECONDS)
                await self.publish_change()
            await self._changed.wait()

    async def publish_change(self) -> None:
        """For a change that must be seen before what comes next."""
        if self._header() != self._last:
            await self.publish()

    async def publish(self) -> None:
        """A header that the broker misses is made up for by the one sent on reconnecting."""
        if self._last is None and self.settings.role.is_outdated:
            return  # It is about to be built again, as what it really is.
        header = self._header()
        if self._last and self._last.turn_state != header.turn_state:
            self._since = self.link.now()
        self._last = header
        await self.repeat()

    async def repeat(self) -> None:
        """The last header again, as a sign of life."""
        if self._last is None:
            return
        uptime = int(time.monotonic() - self._started)
        header = replace(self._last, since=self._since, uptime_seconds=uptime)
        with suppress(SwarmError):
            await self.link.publish(agent_state.subject(self.spec.name), encode(header))

    def _header(self) -> Header:
        settings, budget = self.settings, self.settings.control.budget_usd
        turn, effective, revision = self._turn or (None, settings.effective, settings.revision)
        effective, hold = self._in_effect.get(effective, effective), self.holds.hold
        shown = shown_state(self._own, hold, asking=self._waits_for_an_answer)
        if not self.spec.kind.pausable and shown.state is TurnState.THINKING:
            shown = hold or shown  # Its turn may stay open, but it can do nothing.
        spec, others = self.spec, self._other_alerts()
        runs_on = {"revision": revision, **asdict(effective)} if spec.kind.chooses_model else {}
        return Header(
            agent=self.spec.name,
            turn_state=shown.state,
            hive=self.spec.hive,
            version=__version__,
            harness=spec.kind.name,
            reason=_fit(shown.reason),
            settings_stale=_fit(settings.stale),
            carried=settings.carried,
            notice=_fit("; ".join(alert.text for alert in others)),
            alerts=for_header(
                [hold.alert if hold else None, self._own.alert, *others, self._stale_alert()]
            ),
            until=shown.until,
            turn=turn,
            spend_today_usd=self.progress.spent_today,
            budget_usd=budget,
            max_subagents=settings.inference.max_subagents,
            subagent_models=settings.subagent_models,
            clock_skew_seconds=self.link.clock_skew_seconds or None,
            **runs_on,
            **self._facts,
            **_machine_facts(),
        )

    def _other_alerts(self) -> list[Alert]:
        """All but that of its state."""
        alerts, spec = [], self.spec
        budget, is_pooled = self.settings.control.budget_usd, bool(self.settings.control.allowances)
        lift = f"run `swarm-controller set-budget {spec.name} none`"
        warned_on, warning = self._budget_warning
        # Nobody expects the default to bind a program whose cost we cannot see.
        is_chosen = budget not in (None, DEFAULT_BUDGET_USD)
        if not spec.kind.has_a_known_cost and (is_chosen or is_pooled):
            text = f"its budget cannot bind: {spec.kind.title}'s cost is unknown"
            mend = lift if is_chosen else "share that budget by a tag that this agent does not have"
            alerts.append(Alert(AlertCode.BUDGET_UNBOUND, text, mend))
        elif (budget is not None or is_pooled) and warned_on == self.settings.effective.model:
            mend = "give the model a price under `prices` in its table"
            mend += "" if is_pooled else f", or {lift}"
            alerts.append(Alert(AlertCode.BUDGET_UNBOUND, warning, mend))
        if problem := self.progress.problem:
            text = f"cannot keep its spend in the broker ({problem}) until you run `apply`"
            alerts.append(Alert(AlertCode.BROKER_REFUSES, text, "`swarm-controller apply`"))
        return [
            *alerts,
            *self.holds.allowances.alerts,
            *self.alerts.current,
            *self.incidents.current,
            *self.settings.file_problems,
            *filter(None, [self.settings.role.incomplete]),
        ]

    def _stale_alert(self) -> Alert | None:
        if not (why := self.settings.stale):
            return None
        mend = "run `doctor`; if the broker has lost them, `restore` a backup or set them again"
        text = f"it runs on its last good settings: {why}"
        if caps := [name for name in self.settings.carried if name in CAPS]:
            text += f"; its mailbox is back at the default {' and '.join(caps)}"
        return Alert(AlertCode.SETTINGS_STALE, text, mend)


def _fit(text: str | None) -> str | None:
    return fit(text) if text else None


@cache
def _machine_facts() -> dict[str, Any]:
    return {
        "pid": os.getpid(),
        "os": os.uname().sysname,
        "arch": os.uname().machine,
        "cpus": os.cpu_count(),
        "memory_mb": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20,
    }
