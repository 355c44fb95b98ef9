"""What each key may do, derived from the table of stores.

A reply subject is never checked against publish permissions, so inside one account any client can
make the broker write to any subject. Hence every agent and every observer has an account of its
own, and reaches JetStream, which lives in `HUB`, only through the imports given here.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from swarm_wire import (
    agent_mail,
    agent_signal,
    agent_state,
    agent_terminal,
    project_state,
    task_log,
    task_work,
)
from swarm_wire.stores import STORES, Readers
from swarm_wire.swarm_directory import Directory

__all__ = ["HUB", "Grant", "agent_grants", "inbox_prefix", "observer_grant"]

HUB = "HUB"

PULLS = "$JS.API.CONSUMER.MSG.NEXT.*.inbox"
"""The one service that answers a request more than once."""
SERVICES = (
    "$JS.API.DIRECT.GET.>",
    "$JS.API.CONSUMER.INFO.*.inbox",
    "$JS.ACK.>",
    agent_mail.subject("*", "*", "*"),
    agent_terminal.subject("*"),
    *(store.subject("*") for store in STORES if store.agent_writes),
)
STREAMS = (agent_signal.subject("*"), agent_state.stored_subject("*"), task_log.NEWS)

_READ_BY = {who: [store for store in STORES if store.readers is who] for who in Readers}
_WRITTEN_BY_ALL = [one for one in STORES if one.agent_writes and one.readers is not Readers.MEMBERS]
_PUBLIC = [store.direct_get_subject("*") for store in _READ_BY[Readers.EVERYONE]]


@dataclass(frozen=True)
class Grant:
    publish: dict[str, str]
    """Subjects that it may publish to, each with the service in `HUB` that it leads to."""
    follow: dict[str, str]
    """Subjects that it may subscribe to, each with the subject in `HUB` that feeds it."""
    replies: str
    deny: list[str] = field(default_factory=list)


def inbox_prefix(agent: str) -> str:
    return f"_INBOX.{agent}"


def instance_subject(agent: str) -> str:
    """Where its running instance listens. It never leaves the agent's account."""
    return f"{inbox_prefix(agent)}.instance"


def agent_grants(directory: Directory) -> Iterator[tuple[str, Grant]]:
    """An agent with no `peers` list gets wildcards, so that grants grow with links, not pairs."""
    choosy = {name: member for name, member in directory.agents.items() if member.peers is not None}
    for agent, member in directory.agents.items():
        if agent in choosy:
            reach, closed = directory.neighbors(agent), []
        else:
            reach = ["*"]
            closed = [name for name, member in choosy.items() if not member.accepts(agent)]
        deny = [agent_mail.subject(to, agent, "*") for to in (agent, *closed)]
        deny += [
            f"$JS.API.DIRECT.GET.{store.name(other)}.>"
            for store in _READ_BY[Readers.ITS_PEERS]
            for other in closed
        ]
        # All may hear the news: an agent takes the loss of a subscription for a wrong key.
        follow = _same_in_hub([agent_signal.subject(agent), task_log.NEWS])
        publish = _same_in_hub(_own_subjects(agent) + _peer_subjects(agent, reach) + _PUBLIC)
        publish |= _same_in_hub(_project_subjects(agent, member.projects))
        publish[agent_mail.info_subject(agent)] = agent_mail.consumer_info_subject(agent)
        yield agent, Grant(publish, follow, f"{inbox_prefix(agent)}.>", deny)


def observer_grant() -> Grant:
    headers = {agent_state.subject("*"): agent_state.stored_subject("*")}
    return Grant(_same_in_hub(_PUBLIC), headers, "_INBOX.>")


def _same_in_hub(subjects: list[str]) -> dict[str, str]:
    return {subject: subject for subject in subjects}


def _own_subjects(agent: str) -> list[str]:
    return [
        *(store.direct_get_subject(agent) for store in _READ_BY[Readers.ITSELF]),
        *(store.subject(agent) for store in _WRITTEN_BY_ALL),
        agent_terminal.subject(agent),
        agent_mail.next_subject(agent),
        *agent_mail.ack_subjects(agent, HUB),
    ]


def _peer_subjects(agent: str, reach: list[str]) -> list[str]:
    # One subject per kind: a wildcard there would open any number of pair windows.
    mail = [agent_mail.subject(to, agent, kind) for to in reach for kind in agent_mail.Kind]
    return mail + [
        store.direct_get_subject(other) for store in _READ_BY[Readers.ITS_PEERS] for other in reach
    ]


def _project_subjects(agent: str, projects: tuple[str, ...]) -> list[str]:
    subjects = [task_log.subject(agent), task_log.DIRECT_GET] if projects else []
    for project in projects:
        subjects += [task_work.subject(agent, project), task_work.direct_get_subject(project)]
        subjects.append(project_state.direct_get_subject(project))
    return subjects
