"""One turn: the mail that it has taken, and what the harness may ask of the agent meanwhile."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from hive_agent import batching, prompts
from hive_agent.inbox import Inbox, Letter
from hive_agent.parts import Parts
from hive_agent.tools import Toolbox, ToolResult
from swarm_wire import envelope
from swarm_wire.agent_events import EventType
from swarm_wire.agent_state import TurnState
from swarm_wire.client.sender import Chain


class RunningTurn:
    """Is the harness's `Turn`."""

    def __init__(
        self, parts: Parts, inbox: Inbox, toolbox: Toolbox | None, batch: list[Letter]
    ) -> None:
        self._parts = parts
        self._inbox = inbox
        self._toolbox = toolbox
        self.id = secrets.token_hex(6)
        self.chain = Chain(origin=batch[0].mail.origin, turn=self.id)
        causes = batching.causes(batch)
        # The same when the turn runs again, so that a repeated tool call keeps its message id.
        self._key = "/".join(causes[0].key)
        earlier = dict.fromkeys(turn for letter in causes for turn in letter.earlier_turns)
        self.letters: list[Letter] = []
        self._on_trial = batching.on_trial(batch[0])
        sent = [one for turn in earlier for one in parts.journal.sent_in(turn)]
        notice = f"{prompts.retry_notice(sent)}\n\n" if earlier else ""
        self.prompt = notice + self._take(batch)

    def steer(self) -> str | None:
        joining = batching.steering(self._inbox.waiting(), self.chain.origin)
        return self._take(joining) if joining and not self._on_trial else None

    async def call_tool(self, name: str, arguments: Mapping[str, Any], call_id: str) -> ToolResult:
        assert self._toolbox is not None
        return await self._toolbox.call(name, arguments, f"{self._key}/{call_id}", self.chain)

    def saw_tool_call(self, name: str, arguments: Mapping[str, Any]) -> None:
        self._parts.events.add(EventType.TOOL_CALL, turn=self.id, tool=name, text=repr(arguments))

    async def set_compacting(self, compacting: bool) -> None:
        await self._parts.presence.enter(TurnState.COMPACTING if compacting else TurnState.THINKING)

    def log_mail(self, event: EventType, letters: Sequence[Letter], **fields: Any) -> None:
        name = self._parts.spec.name
        for letter in letters:
            self._parts.events.add_mail(
                event, letter.sender, name, letter.mail, turn=self.id, **fields
            )

    def _take(self, letters: list[Letter]) -> str:
        self._parts.journal.take(self.id, [letter.key for letter in letters])
        for letter in letters:
            letter.taken = True
        self.letters += letters
        self.chain.hop = batching.hop(self.letters)
        self.log_mail(EventType.TAKEN, letters)
        hint = self._toolbox is not None
        return "\n\n".join(envelope.render(x.sender, x.mail, reply_hint=hint) for x in letters)
