"""Hands the agent's conversation to a person, between turns. Mail waits meanwhile."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio

from hive_agent.core.wakeup import Wakeup
from hive_agent.harness.protocol import Attachable, Ending, Harness, Outcome
from hive_agent.state.header import HeaderPublisher
from hive_agent.state.holds import Holds
from hive_agent.state.settings import LiveSettings
from hive_agent.turn.meter import Meter
from hive_agent.turn.remote_terminal import PersonLeft, RemoteTerminal
from swarm_wire import agent_terminal
from swarm_wire.agent_events import EventType
from swarm_wire.agent_state import TurnState
from swarm_wire.agent_terminal import FromAgent, Report
from swarm_wire.agent_turns import TurnResult
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.link import Link

_TELL_EVERY_SECONDS = 0.5


@dataclass
class _Person:
    """Is the harness's `Person`."""

    agent: str
    events: EventLog
    terminal: RemoteTerminal
    meter: Meter
    granted_rules: Sequence[str]
    turn: str

    @property
    def term(self) -> str:
        return self.terminal.last.term

    async def use(self, command: Sequence[str], variables: Mapping[str, str], cwd: Path) -> int:
        with suppress(PersonLeft):
            return await self.terminal.run(command, variables, cwd)
        return 0

    def log(self, event: EventType, **fields: Any) -> None:
        to = {"to": self.agent} if event is EventType.TAKEN else {}
        self.events.add(event, turn=self.turn, **to, **fields)


@dataclass
class Attachment:
    agent: str
    link: Link
    events: EventLog
    settings: LiveSettings
    holds: Holds
    header: HeaderPublisher
    harness: Harness
    new_meter: Callable[[], Meter]

    def __post_init__(self) -> None:
        self.changed = Wakeup()
        self._terminal: RemoteTerminal | None = None
        self._running: anyio.CancelScope | None = None

    @property
    def is_wanted(self) -> bool:
        return self._terminal is not None and self.holds.may_start

    async def wait_for_the_turn(self, terminal_id: str) -> None:
        """On the signal. It tells the person how things stand, until `run` takes over."""
        terminal = RemoteTerminal(self.link, agent_terminal.subject(self.agent, terminal_id))
        try:
            while True:
                await terminal.tell(FromAgent(Report.WAITING))
                if self._running and self._terminal is terminal:
                    return None
                if problem := self._why_not(terminal):
                    return await terminal.end(problem)
                self._terminal = terminal
                self.changed.notify()
                await anyio.sleep(_TELL_EVERY_SECONDS)
                if self._running or self._terminal is not terminal:
                    return None
        except PersonLeft:
            pass
        finally:
            if self._terminal is terminal and not self._running:
                self._terminal = None

    def interrupt(self) -> None:
        if self._running:
            self._running.cancel()

    async def run(self) -> None:
        assert self._terminal
        assert isinstance(self.harness, Attachable)
        rules, turn = self.settings.control.granted_rules, secrets.token_hex(6)
        person = _Person(self.agent, self.events, self._terminal, self.new_meter(), rules, turn)
        on = self.header.begin_turn(turn)
        self.header.enter(TurnState.ATTACHED, "a person has its conversation, and mail waits")
        person.log(EventType.TURN_STARTED, model=on.model, effort=on.effort, mode="attach")
        outcome = Outcome(Ending.STOPPED, f"{self.agent} was stopped")
        try:
            with anyio.CancelScope() as self._running:
                with self.holds.until_paused() as pause:
                    outcome = await self.harness.run_attached(person, on)
                if pause.cancelled_caught:
                    outcome = Outcome(Ending.HALTED, f"{self.agent} was paused")
            if self._running.cancelled_caught:
                outcome = Outcome(Ending.INTERRUPTED, f"{self.agent} was interrupted")
        finally:
            self._terminal = self._running = None
            ending = {"code": outcome.ending, "text": outcome.text, "usd": person.meter.usd}
            person.log(EventType.TURN_ENDED, mode="attach", **ending)
            person.meter.record(TurnResult.ASIDE, on)
            await person.terminal.end(outcome.text or None)

    def _why_not(self, terminal: RemoteTerminal) -> str | None:
        if not isinstance(self.harness, Attachable):
            return f"{self.agent} runs on {self.harness.kind.title}, not Claude Code; use `chat`"
        if self._terminal not in (None, terminal):
            return f"somebody else is attached to {self.agent}, or waits to be"
        if hold := self.holds.hold:
            return f"{self.agent} is {hold.state}, since {hold.reason}"
        return f"{self.agent} is stopping" if self.holds.stopping else None
