"""`peer`: who else is there, what one last answered, and asking one."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from hive_agent.core.toolbox import Arguments, Call, Definition, ToolError
from hive_agent.mail.peer_asks import PeerAsks
from hive_agent.state.settings import LiveSettings
from swarm_wire import agent_answer, agent_mail, limits
from swarm_wire.agent_answer import Answer
from swarm_wire.agent_mail import AskOutcome
from swarm_wire.agent_state import Header, TurnState
from swarm_wire.client.directory import DirectoryReader
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.client.sender import Chain
from swarm_wire.client.streams import direct_get
from swarm_wire.codec import decode
from swarm_wire.errors import BrokerAway, MailRefused, PeerCode, SwarmError
from swarm_wire.names import listed

_MAX_LISTED = 200

_DESCRIPTION = """\
Learn about the other agents. `action` is list (all of them, with hive, state and model), status \
(one `peer`: its uptime, version and machine), answer (that peer's latest completed answer; it \
wakes nobody) or ask (put a `question` of up to 4,000 characters to that peer and wait up to two \
minutes; it answers even when busy, but does no work for you: use send_message for that)."""


class PeerArguments(Arguments):
    action: Literal["list", "status", "answer", "ask"]
    peer: str | None = None
    question: str | None = None


@dataclass
class Peer:
    definition: ClassVar = Definition("peer", _DESCRIPTION, PeerArguments, PeerCode.BAD_PARAMS)

    agent: str
    link: Link
    reader: DirectoryReader
    settings: LiveSettings
    asks: PeerAsks
    _last_list: dict[str, Any] | None = None

    async def call(self, arguments: PeerArguments, call: Call) -> object:
        try:
            limits.check_origin(call.chain.origin)
            if arguments.action == "list":
                return await self._list()
            header = await self._find(arguments)
            if arguments.action == "status":
                return header
            if arguments.action == "answer":
                return await self._latest_answer(header)
            return await self._ask(header, arguments.question or "", call.chain)
        except MailRefused as refusal:
            code = PeerCode.PEER_UNREACHABLE if refusal.retryable else PeerCode.PEER_REFUSED
            raise ToolError(code, refusal.advice) from None
        except SwarmError as error:
            raise ToolError(PeerCode.PEER_UNREACHABLE, f"{error}. Try again later.") from None

    async def _list(self) -> dict[str, Any]:
        try:
            directory = await self.reader.directory()
            near = set(directory.neighbors(self.agent))
            others = sorted(
                directory.agents.keys() - {self.agent}, key=lambda n: (n not in near, n)
            )
            headers = await fan_out(self.reader.header, others[:_MAX_LISTED])
        except BrokerAway:
            if self._last_list is None:
                raise
            return self._last_list | {"stale": True}
        rows = [
            {
                "name": header.agent,
                "description": directory.agents[header.agent].description,
                "hive": header.hive,
                "state": header.turn_state,
                "model": header.model,
                "neighbor": header.agent in near,
            }
            for header in headers
        ]
        self._last_list = {"peers": list(map(_without_none, rows)), "total": len(others)}
        return self._last_list

    async def _find(self, arguments: PeerArguments) -> Header:
        peer = arguments.peer
        if not peer:
            raise ToolError(PeerCode.BAD_PARAMS, f"{arguments.action} needs the name of a `peer`.")
        if peer == self.agent and arguments.action == "ask":
            raise ToolError(PeerCode.SELF_ASK, "That is your own name. Ask another agent.")
        directory = await self.reader.directory()
        if peer not in directory.agents:
            known = listed(directory.agents.keys() - {self.agent})
            raise ToolError(
                PeerCode.UNKNOWN_PEER, f"No agent is named {peer[:80]!r}. Known: {known}."
            )
        if arguments.action != "status" and peer != self.agent:
            limits.check_route(self.agent, peer, directory)
        return await self.reader.header(peer)

    async def _latest_answer(self, header: Header) -> dict[str, Any]:
        if header.agent == self.agent:
            raise ToolError(PeerCode.BAD_PARAMS, "That is your own name. Name another agent.")
        stored = await direct_get(self.link, agent_answer.direct_get_subject(header.agent))
        result: dict[str, Any] = {"peer": header.agent, "busy": header.in_turn, "answer": None}
        if stored:
            answer = decode(stored.data, Answer)
            text = answer.text[: agent_mail.MAX_ASK_ANSWER_CHARS]
            result |= {"answer": text, "truncated": text != answer.text, "at": stored.at}
            result |= {"interrupted": True} if answer.interrupted else {}
            result |= {} if answer.success is None else {"success": answer.success}
        return result

    async def _ask(self, header: Header, question: str, chain: Chain) -> dict[str, Any]:
        peer, most = header.agent, agent_mail.MAX_QUESTION_CHARS
        if not question.strip() or len(question) > most:
            raise ToolError(
                PeerCode.BAD_PARAMS, f"ask needs a `question` of 1 to {most} characters."
            )
        limits.check_mail_is_on(self.settings.control)
        if header.turn_state == TurnState.OFFLINE:
            advice = f"{peer} is offline. Mail sent with send_message will wait for it."
            raise ToolError(PeerCode.PEER_UNREACHABLE, advice)
        answer = await self.asks.ask(peer, question, chain.turn)
        if answer is None:
            advice = f"{peer} did not answer in time. Go on without it, or send it mail."
            raise ToolError(PeerCode.PEER_UNREACHABLE, advice)
        if answer.outcome is AskOutcome.REFUSED:
            raise ToolError(PeerCode.PEER_REFUSED, f"{peer} could not answer: {answer.reason}")
        complete = answer.outcome is AskOutcome.COMPLETE
        return _without_none(
            {"peer": peer, "complete": complete, "reason": answer.reason, "answer": answer.text}
        )


def _without_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
