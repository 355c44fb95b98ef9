"""The harness behind `hive-agent mcp`, where somebody else's client does the thinking.

A turn begins when `wait_for_mail` returns mail, and ends with the next call of it. If the client
leaves first, the mail is handled only if a later call has shown that it arrived.
"""

import json
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import anyio
import msgspec

from hive_agent import prompts
from hive_agent.harness import Ending, Metered, Outcome, Turn, Wants
from hive_agent.parts import Parts
from hive_agent.questions import Asker
from hive_agent.tools import Arguments, Call, Definition, Toolbox, ToolError, ToolResult
from hive_agent.tools.peer import Peer
from hive_agent.tools.send_message import SendMessage
from swarm_wire import envelope
from swarm_wire.agent_events import EventType
from swarm_wire.agent_inference import Effective
from swarm_wire.client.sender import Chain
from swarm_wire.errors import MailCode, PeerCode

_DESCRIPTION = """\
Wait up to `timeout_seconds` for your mail, and get all that has come; with 0 it only looks. Each \
call also says that you have dealt with the mail from the call before, and may give the `answer` \
to it, which the operator and your peers can then read."""
_LEAST_WAIT_SECONDS = 0.25
_CATCH_UP_SECONDS = 6
"""Enough to connect, and to get back the mail that a killed process held."""
_POLL_SECONDS = 0.05


class WaitArguments(Arguments):
    # Many clients give up on a call after a minute.
    timeout_seconds: Annotated[float, msgspec.Meta(ge=0, le=900)] = 45
    answer: str = ""


_WAIT = Definition("wait_for_mail", _DESCRIPTION, WaitArguments, MailCode.INVALID_ARGUMENTS)
TOOLS = (SendMessage.definition, Peer.definition, _WAIT)


class RoleArguments(Arguments):
    pass


READ_ROLE = Definition("read_role", "Get the whole role that the operator gave you.", RoleArguments)
"""Clients cut a server's instructions short, and escape the tags in them."""


@dataclass
class _Wait:
    wants: Wants = Wants.MAIL
    mail: str | None = None


@dataclass
class _OpenTurn:
    arrived: bool = False
    outcome: Outcome | None = None


class McpHarness:
    has_tools = True

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._wait: _Wait | None = None
        self._turn: _OpenTurn | None = None
        self._chain = Chain(turn=secrets.token_hex(6))
        """That of the mail that it last received."""

    @property
    def wants(self) -> Wants:
        return self._wait.wants if self._wait else Wants.NOTHING

    async def run_turn(self, turn: Turn, on: Effective) -> Outcome:
        wait, self._wait = self._wait, None
        if wait is None:
            return Outcome(Ending.HALTED)
        wait.mail, self._chain = turn.prompt, turn.chain
        self._turn = open_turn = _OpenTurn()
        self._parts.bell.ring()
        while open_turn.outcome is None:
            await self._parts.bell.wait()
        return open_turn.outcome

    async def answer(self, prompt: str, on: Effective, meter: Metered) -> Outcome:
        return Outcome(Ending.FAILED, "it is an MCP client, which takes no asks; send it mail")

    async def close(self) -> None:
        """It has no process."""

    def leave(self) -> None:
        self._wait = None
        arrived = self._turn and self._turn.arrived
        self._end_turn(Outcome(Ending.ANSWERED if arrived else Ending.HALTED))

    def on_cancel(self) -> None:
        """The client may have cancelled a wait just as mail answered it, and then ignores that."""
        if self._turn and not self._turn.arrived:
            self._end_turn(Outcome(Ending.HALTED))

    async def call(
        self, toolbox: Toolbox, name: str, arguments: Mapping[str, Any], call_id: str
    ) -> ToolResult:
        if self._turn:
            self._turn.arrived = True
        try:
            if name == READ_ROLE.name and (role := self._parts.spec.config.prompt):
                return ToolResult(role)
            if name == _WAIT.name:
                return await self._wait_for_mail(_WAIT.parse(arguments))
            return await self._reach_out(toolbox, name, arguments, call_id)
        except ToolError as error:
            return error.result(name)

    async def _reach_out(
        self, toolbox: Toolbox, name: str, arguments: Mapping[str, Any], call_id: str
    ) -> ToolResult:
        parts, chain = self._parts, self._chain
        text = json.dumps(arguments, ensure_ascii=False)
        parts.events.add(EventType.TOOL_CALL, turn=chain.turn, tool=name, text=text)
        await self._until(lambda: parts.link.connected, _CATCH_UP_SECONDS)
        await parts.settings.read()
        if hold := parts.brakes.hold:
            code = PeerCode.PEER_REFUSED if name == Peer.definition.name else MailCode.DISABLED
            raise ToolError(code, f"You are {hold.state}: {hold.reason}. Try again later.")
        return await toolbox.call(name, arguments, Call(call_id, chain, Asker()))

    async def _wait_for_mail(self, arguments: WaitArguments) -> ToolResult:
        parts, mailbox = self._parts, self._parts.mailbox
        self._end_turn(Outcome(Ending.ANSWERED, arguments.answer))
        self._wait = wait = _Wait()  # It takes the place of one that the client has given up on.

        def over() -> bool:
            return self._wait is not wait

        def nothing_to_come() -> bool:
            return over() or bool(parts.brakes.hold) or (mailbox.settled and not mailbox.held)

        try:
            parts.bell.ring()
            with anyio.move_on_after(max(arguments.timeout_seconds, _LEAST_WAIT_SECONDS)):
                while not over():
                    await parts.bell.wait()
            wait.wants = Wants.NOTES_TOO  # The client is about to think anyway.
            parts.bell.ring()
            await self._until(nothing_to_come, _CATCH_UP_SECONDS)
        except anyio.get_cancelled_exc_class():
            if wait.mail:
                self._end_turn(Outcome(Ending.HALTED))
            raise
        finally:
            if not over():
                self._wait = None
        if wait.mail:
            return ToolResult(wait.mail)
        if hold := parts.brakes.hold:
            return ToolResult(envelope.swarm_notice(prompts.mail_held(hold.state, hold.reason)))
        if not mailbox.settled:
            raise ToolError(MailCode.UNAVAILABLE, "The broker is away, and keeps your mail.")
        return ToolResult(envelope.swarm_notice(prompts.NO_MAIL))

    def _end_turn(self, outcome: Outcome) -> None:
        turn, self._turn = self._turn, None
        if turn:
            turn.outcome = outcome
        self._parts.bell.ring()

    async def _until(self, holds: Callable[[], bool], at_most: float) -> None:
        """For what rings no bell."""
        with anyio.move_on_after(at_most):
            while not holds():
                await self._parts.bell.wait(_POLL_SECONDS)
