"""Looks for mail that is not moving."""

from collections.abc import Iterator
from datetime import timedelta

from swarm_controller.doctor.finding import Finding, failure, warning
from swarm_controller.store import jetstream, mailboxes
from swarm_controller.views.lost_mail import find_lost_mail
from swarm_controller.views.status import AgentStatus
from swarm_wire.agent_state import TurnState
from swarm_wire.client.link import Link

_CHECK = "mailboxes"
_STUCK = timedelta(minutes=1)
_LONG_TURN = timedelta(hours=1)
_WITH_AN_ALERT = (TurnState.OFFLINE, TurnState.PARKED)
_MENDS: dict[str, str] = {
    TurnState.PAUSED: "`swarm-controller resume {agent}`",
    TurnState.WAITING: "answer it: `swarm-controller questions {agent}`",
    TurnState.QUEUED: "wait, or move agents to another hive, or raise SWARM_HARNESS_MB on that one",
    TurnState.THINKING: "see `logs {agent}`, and `interrupt {agent}` if it is getting nowhere",
}
_RESTART = "see `swarm-controller logs {agent}`, and restart it"


async def findings(link: Link, statuses: list[AgentStatus]) -> list[Finding]:
    """What is not an alert already."""
    found: list[Finding] = []
    for one in statuses:
        agent = one.header.agent
        if one.pending and (oldest := await mailboxes.oldest_that_starts_a_turn(link, agent)):
            found += judge(one, link.now() - oldest)
    agents = {one.header.agent for one in statuses}
    for stream, info in (await jetstream.all_streams(link)).items():
        if (owner := mailboxes.owner(stream)) and owner not in agents and info.state.messages:
            text = f"{owner} has left the swarm with {info.state.messages} unread message(s)"
            found.append(warning(_CHECK, text, f"put it back, or `remove-agent {owner}`"))
    # Where no `up` or `serve` has yet made an alert of it.
    for agent, lost in (await find_lost_mail(link)).items():
        text = f"the broker has lost {len(lost)} message(s) that it had accepted for {agent}"
        mend = "check its disk, and run `up` or `serve`, which logs each as dropped"
        found.append(failure(_CHECK, text, mend))
    return found


def judge(one: AgentStatus, waited: timedelta) -> Iterator[Finding]:
    """`waited` is how long its oldest mail has, notes aside."""
    agent, state = one.header.agent, one.header.turn_state
    working = state in (TurnState.THINKING, TurnState.COMPACTING)
    if state not in _WITH_AN_ALERT and waited > (_LONG_TURN if working else _STUCK):
        why = f" ({one.header.reason})" if one.header.reason else ""
        age = f"{one.pending} message(s), the oldest {waited // timedelta(minutes=1)} min old"
        mend = _MENDS.get(state, _RESTART).format(agent=agent)
        yield warning(_CHECK, f"{agent} is {state}{why} with {age}", mend)
