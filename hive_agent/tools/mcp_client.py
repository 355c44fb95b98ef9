"""The tools that an MCP client gets. It calls them when it likes, and not only within a turn."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import anyio
import msgspec

from hive_agent.core import prompts
from hive_agent.core.toolbox import (
    Arguments,
    Call,
    Caller,
    Definition,
    Toolbox,
    ToolError,
    ToolResult,
)
from hive_agent.harness.mcp.harness import McpHarness, Wait
from hive_agent.harness.protocol import Ending, Outcome, Wants
from hive_agent.state.holds import Holds
from hive_agent.state.settings import LiveSettings
from hive_agent.tools.peer import Peer
from hive_agent.tools.send_message import SendMessage
from hive_agent.tools.tasks import TaskTool
from swarm_wire import envelope
from swarm_wire.agent_events import EventType
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.link import Link
from swarm_wire.client.mailbox import Mailbox
from swarm_wire.errors import MailCode, PeerCode

_DESCRIPTION = """\
Wait up to `timeout_seconds` for your mail, and get all that has come; with 0 it only looks. Each \
call also says that you have dealt with the mail from the call before, and may give the `answer` \
to it, which the operator and your peers can then read."""

_LEAST_WAIT_SECONDS = 0.25
_CATCH_UP_SECONDS = 6
"""Enough to connect, and to get back the mail that a killed process had taken."""
_POLL_SECONDS = 0.05


class WaitArguments(Arguments):
    # Many clients give up on a call after a minute.
    timeout_seconds: Annotated[float, msgspec.Meta(ge=0, le=900)] = 45
    answer: str = ""


_WAIT = Definition("wait_for_mail", _DESCRIPTION, WaitArguments)
_READ_ROLE = Definition("read_role", "Get the whole role that the operator gave you.", Arguments)
"""Clients cut a server's instructions short, and escape the tags in them."""


@dataclass
class ClientTools:
    harness: McpHarness
    role: str
    toolbox: Toolbox
    link: Link
    mailbox: Mailbox
    events: EventLog
    settings: LiveSettings
    holds: Holds

    @property
    def definitions(self) -> list[Definition]:
        return [
            SendMessage.definition,
            Peer.definition,
            TaskTool.definition,
            _WAIT,
            *([_READ_ROLE] if self.role else []),
        ]

    async def call(self, name: str, arguments: Mapping[str, Any], call_id: str) -> ToolResult:
        self.harness.on_call()
        try:
            if name not in (one.name for one in self.definitions):
                raise ToolError("unknown_tool", "You have no such tool.")
            if name == _READ_ROLE.name:
                return ToolResult(self.role)
            if name == _WAIT.name:
                return await self._wait_for_mail(_WAIT.parse(arguments))
            return await self._reach_out(name, arguments, call_id)
        except ToolError as error:
            return error.result(name)

    async def _reach_out(self, name: str, arguments: Mapping[str, Any], call_id: str) -> ToolResult:
        chain, text = self.harness.chain, json.dumps(arguments, ensure_ascii=False)
        self.events.add(EventType.TOOL_CALL, turn=chain.turn, tool=name, text=text)
        await self._catch_up(lambda: self.link.connected)
        await self.settings.read()
        if hold := self.holds.hold:
            code = PeerCode.PEER_REFUSED if name == Peer.definition.name else MailCode.DISABLED
            raise ToolError(code, f"You are {hold.state}: {hold.reason}. Try again later.")
        return await self.toolbox.call(name, arguments, Call(call_id, chain, Caller()))

    async def _wait_for_mail(self, arguments: WaitArguments) -> ToolResult:
        harness, mailbox = self.harness, self.mailbox
        harness.end_turn(Outcome(Ending.ANSWERED, arguments.answer))
        harness.set_wait(wait := Wait())  # In place of any that the client has given up on.

        def over() -> bool:
            return harness.wait is not wait

        def nothing_to_come() -> bool:
            return over() or bool(self.holds.hold) or (mailbox.settled and not mailbox.unacked)

        try:
            with anyio.move_on_after(max(arguments.timeout_seconds, _LEAST_WAIT_SECONDS)):
                while not over():
                    await harness.wants_changed.wait()
            wait.wants = Wants.NOTES_TOO  # The client is about to think anyway.
            harness.wants_changed.notify()
            await self._catch_up(nothing_to_come)
        except anyio.get_cancelled_exc_class():
            if wait.mail:
                harness.end_turn(Outcome(Ending.HALTED))
            raise
        finally:
            if not over():
                harness.set_wait(None)
        if wait.mail:
            return ToolResult(wait.mail)
        if hold := self.holds.hold:
            return ToolResult(envelope.swarm_notice(prompts.mail_held(hold.state, hold.reason)))
        if not mailbox.settled:
            raise ToolError(MailCode.UNAVAILABLE, "The broker is away, and keeps your mail.")
        return ToolResult(envelope.swarm_notice(prompts.NO_MAIL))

    async def _catch_up(self, is_done: Callable[[], bool]) -> None:
        """It polls, since the connection and the mailbox have no `Wakeup`."""
        with anyio.move_on_after(_CATCH_UP_SECONDS):
            while not is_done():
                await self.harness.wants_changed.wait(_POLL_SECONDS)
