"""Looks for mail that is not moving."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from swarm_controller import jetstream, mailboxes, status
from swarm_controller.doctor.finding import APPLY, Finding, failure, warning
from swarm_controller.roster import Roster
from swarm_controller.status import AgentStatus
from swarm_wire import agent_mail
from swarm_wire.agent_mail import Kind
from swarm_wire.agent_state import TurnState
from swarm_wire.client.link import Link

_CHECK = "mailboxes"
_STUCK = timedelta(minutes=1)
_LONG_TURN = timedelta(hours=1)
_MENDS: dict[str, str] = {
    TurnState.OFFLINE: "start it, with `up` or `hive-agent run {agent}`",
    TurnState.PAUSED: "`swarm-controller resume {agent}`",
    TurnState.PARKED: "mend that cause, then `swarm-controller resume {agent}`",
    TurnState.WAITING: "answer it: `swarm-controller questions {agent}`",
    TurnState.THINKING: "see `logs {agent}`, and `interrupt {agent}` if it is getting nowhere",
}
_RESTART = "see `swarm-controller logs {agent}`, and restart it"


async def findings(link: Link) -> list[Finding]:
    roster = Roster(link)
    agents, streams = (await roster.directory()).agents, await jetstream.all_streams(link)
    found = []
    for one in await status.read(link, roster, list(agents)):
        agent, oldest = one.header.agent, None
        if one.pending:
            oldest = await _oldest_that_starts_a_turn(link, agent)
            cap = streams[agent_mail.stream(agent)].config["max_msgs"]
            if 0 < cap <= one.pending:
                mend = f"let it work them off, or raise `set-limits {agent} --max-pending`"
                text = f"the mailbox of {agent} is full with {one.pending}, and refuses more"
                found.append(warning(_CHECK, text, mend))
        found += judge(one, link.now() - oldest if oldest else None)
    for stream, info in streams.items():
        if (owner := mailboxes.owner(stream)) and owner not in agents and info.state.messages:
            text = f"{owner} has left the swarm with {info.state.messages} unread message(s)"
            found.append(warning(_CHECK, text, f"put it back, or `remove-agent {owner}`"))
    return found


def judge(one: AgentStatus, waited: timedelta | None) -> Iterator[Finding]:
    """`waited` is how long its oldest mail has, notes aside."""
    agent, state = one.header.agent, one.header.turn_state
    if one.mailbox_shut:
        yield failure(_CHECK, f"the mailbox of {agent} is shut, and refuses all mail", APPLY)
    if one.dead_letters:
        mend = f"see `swarm-controller dead-letters list {agent}`; replay or drop each"
        yield warning(_CHECK, f"{agent} has {one.dead_letters} dead letter(s)", mend)
    working = state in (TurnState.THINKING, TurnState.COMPACTING)
    # Nobody reads an offline agent's mail, however young it is.
    if waited and (state == TurnState.OFFLINE or waited > (_LONG_TURN if working else _STUCK)):
        why = f" ({one.header.reason})" if one.header.reason else ""
        age = f"{one.pending} message(s), the oldest {waited // timedelta(minutes=1)} min old"
        mend = _MENDS.get(state, _RESTART).format(agent=agent)
        yield warning(_CHECK, f"{agent} is {state}{why} with {age}", mend)


async def _oldest_that_starts_a_turn(link: Link, agent: str) -> datetime | None:
    subject = agent_mail.subject(agent, "*", ">")
    async for stored in jetstream.walk(link, agent_mail.stream(agent), subject):
        if agent_mail.sender_and_kind(stored.subject)[1] != Kind.NOTE:
            return stored.at
    return None
