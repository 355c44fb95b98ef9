"""Hands mail to an MCP client that waits for it, and learns from the client when it is done.

A turn begins when `wait_for_mail` returns mail, and ends with the next call of it. If the client
leaves first, the mail is handled only if a later call has shown that it arrived.
"""

import secrets
from dataclasses import dataclass

from hive_agent.core.journal import Journal
from hive_agent.core.metered import Metered
from hive_agent.core.spec import Spec
from hive_agent.core.wakeup import Wakeup
from hive_agent.harness.mcp.declaration import KIND
from hive_agent.harness.protocol import Ending, Harness, Outcome, Persona, Turn, Wants
from hive_agent.sandbox.sandbox import Sandbox
from swarm_wire.agent_inference import Effective
from swarm_wire.client.sender import Chain


@dataclass
class Wait:
    """One call of `wait_for_mail`."""

    wants: Wants = Wants.MAIL
    mail: str | None = None


@dataclass
class _OpenTurn:
    arrived: bool = False
    outcome: Outcome | None = None


class McpHarness(Harness):
    kind = KIND

    def __init__(self, spec: Spec, journal: Journal, sandbox: Sandbox, persona: Persona) -> None:
        super().__init__(spec, journal, sandbox, persona)
        self.wait: Wait | None = None
        self.chain = Chain(turn=secrets.token_hex(6))
        """That of the mail that it last received."""
        self._turn: _OpenTurn | None = None
        self._turn_ended = Wakeup()

    @property
    def wants(self) -> Wants:
        return self.wait.wants if self.wait else Wants.NOTHING

    async def run_turn(self, turn: Turn, on: Effective) -> Outcome:
        if (wait := self.wait) is None:
            return Outcome(Ending.HALTED)
        wait.mail, self.chain = turn.prompt, turn.chain
        self._turn = open_turn = _OpenTurn()
        self.set_wait(None)
        while open_turn.outcome is None:
            await self._turn_ended.wait()
        return open_turn.outcome

    async def run_aside(self, prompt: str, on: Effective, meter: Metered) -> Outcome:
        return Outcome(Ending.FAILED, "it is an MCP client, which takes no asks; send it mail")

    async def close(self) -> None:
        """It has no process."""

    def set_wait(self, wait: Wait | None) -> None:
        self.wait = wait
        self.wants_changed.notify()

    def end_turn(self, outcome: Outcome) -> None:
        turn, self._turn = self._turn, None
        if turn:
            turn.outcome = outcome
            self._turn_ended.notify()

    def on_call(self) -> None:
        if self._turn:
            self._turn.arrived = True

    def on_cancel(self) -> None:
        """The client may have cancelled a wait just as mail answered it, and then ignores that."""
        if self._turn and not self._turn.arrived:
            self.end_turn(Outcome(Ending.HALTED))

    def on_leave(self) -> None:
        self.set_wait(None)
        arrived = self._turn and self._turn.arrived
        self.end_turn(Outcome(Ending.ANSWERED if arrived else Ending.HALTED))


HARNESS = McpHarness
