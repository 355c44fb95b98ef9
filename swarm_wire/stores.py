"""Every stream and bucket. Grants, provisioning, erasure and backups follow from this table.

Each has a module of its own, with its subjects and its payload.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from swarm_wire import (
    agent_answer,
    agent_control,
    agent_dead,
    agent_events,
    agent_inference,
    agent_mail,
    agent_memory,
    agent_progress,
    agent_role,
    agent_schedules,
    agent_state,
    agent_subagents,
    agent_transcript,
    agent_turns,
    audit_log,
    jetstream,
    project_state,
    swarm_directory,
    swarm_pools,
    swarm_rollouts,
    task_log,
    task_work,
)

_NANOSECONDS = 10**9
_DAY = 24 * 3600 * _NANOSECONDS
LEASE_SECONDS = 30


class Readers(Enum):
    """Who, beside the controller, may ask for an agent's last message."""

    NOBODY = auto()
    ITSELF = auto()
    ITS_PEERS = auto()
    """Needs a stream for each agent, named `*` for `*`: see `agent_answer`."""
    EVERYONE = auto()
    """Observers too."""
    MEMBERS = auto()
    """Those of a project: `grants` has their subjects. No other agent writes there either."""


class OnRemoval(Enum):
    """What `remove-agent` does with an agent's messages."""

    KEEP = auto()
    PURGE = auto()
    MARK_DELETED = auto()
    """Only a delete marker makes a running agent forget a value."""
    NAME_A_SUCCESSOR = auto()
    DELETE_STREAM = auto()


class Restore(Enum):
    """How a backup's messages go into a broker that may have some already."""

    ADD_MISSING = auto()
    IF_THERE_ARE_NONE = auto()
    """On its subject. An old message must not pass for the latest."""
    AS_REVISIONS = auto()
    MERGE_PROGRESS = auto()
    AS_MEMORY = auto()
    """Unless the broker has a later version."""
    AS_MAIL = auto()
    AS_TASKS = auto()
    """What is missing, under another id if a new task has taken its own."""


@dataclass(frozen=True)
class Saved:
    part: str
    """Its name in a backup's file."""
    restore: Restore
    by_agent: bool = True
    """Whether each agent's are together. If not, they keep the order of the whole swarm."""


@dataclass(frozen=True)
class NotSaved:
    why: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Store:
    stream: str | Callable[[str], str]
    """Its name, or a function if each agent has a stream of its own."""
    subject: Callable[[str], str]
    """An agent's subject. After the agent's name it may go on with wildcards."""
    settings: Mapping[str, Any]
    """As JetStream names them."""
    agent_writes: bool
    readers: Readers
    on_removal: OnRemoval
    backup: Saved | NotSaved
    on_demand: bool = False
    """Whether whoever finds it missing makes it. It is then no fault if it is not there."""

    def __post_init__(self) -> None:
        how = self.backup.restore if isinstance(self.backup, Saved) else None
        if self.has_many_subjects and how in (Restore.AS_REVISIONS, Restore.MERGE_PROGRESS):
            raise ValueError(
                f"a backup of {self.name()} could not tell which message is the latest"
            )

    @property
    def has_many_subjects(self) -> bool:
        """For one agent."""
        return "*" in self.subject("name")

    @property
    def per_agent(self) -> bool:
        return callable(self.stream)

    def name(self, agent: str = "*") -> str:
        return self.stream if isinstance(self.stream, str) else self.stream(agent)

    def direct_get_subject(self, agent: str) -> str:
        return jetstream.direct_get_subject(self.name(agent), self.subject(agent))

    def config(self, agent: str = "*") -> dict[str, Any]:
        direct = {} if self.readers is Readers.NOBODY else {"allow_direct": True}
        own = {"name": self.name(agent), "subjects": [self.subject(agent)]}
        return {**own, **direct, **self.settings}


def _bucket(name: str, history: int) -> dict[str, Any]:
    return {
        "subjects": [jetstream.key_subject(name, ">")],
        "max_msgs_per_subject": history,
        "discard": "new",
        "allow_rollup_hdrs": True,
        "deny_delete": True,
    }


def _own_keys(bucket: str, part: str | NotSaved, *, history: int, on_demand: bool = False) -> Store:
    """A bucket in which the controller keeps a key for each agent."""
    return Store(
        stream=jetstream.bucket_stream(bucket),
        subject=lambda agent: jetstream.key_subject(bucket, agent),
        settings=_bucket(bucket, history),
        agent_writes=False,
        readers=Readers.ITSELF,
        on_removal=OnRemoval.MARK_DELETED,
        backup=part if isinstance(part, NotSaved) else Saved(part, Restore.AS_REVISIONS),
        on_demand=on_demand,
    )


def _controllers_own(bucket: str, part: str, *, history: int) -> Store:
    """A bucket whose keys are not agents."""
    return Store(
        stream=jetstream.bucket_stream(bucket),
        subject=lambda key: jetstream.key_subject(bucket, key),
        settings=_bucket(bucket, history) | {"allow_direct": True},
        agent_writes=False,
        readers=Readers.NOBODY,
        on_removal=OnRemoval.KEEP,
        backup=Saved(part, Restore.IF_THERE_ARE_NONE, by_agent=False),
    )


# A backup keeps this order, so what holds an agent back comes before what gives it work.
STORES = (
    CONTROL := _own_keys(agent_control.BUCKET, "control", history=64),
    INFERENCE := _own_keys(agent_inference.BUCKET, "inference", history=64, on_demand=True),
    Store(
        stream=agent_progress.STREAM,
        subject=agent_progress.subject,
        settings={"max_msgs_per_subject": 1, "max_msg_size": agent_progress.MAX_BYTES},
        agent_writes=True,
        readers=Readers.ITSELF,
        on_removal=OnRemoval.NAME_A_SUCCESSOR,
        backup=Saved("progress", Restore.MERGE_PROGRESS),
    ),
    _controllers_own(swarm_pools.BUCKET, "pools", history=1),
    _controllers_own(swarm_rollouts.BUCKET, "rollouts", history=swarm_rollouts.KEPT),
    AUDIT := Store(
        stream=audit_log.STREAM,
        subject=audit_log.subject,
        settings={"max_age": audit_log.KEPT_DAYS * _DAY, "deny_delete": True, "deny_purge": True},
        agent_writes=False,
        readers=Readers.NOBODY,
        on_removal=OnRemoval.KEEP,
        backup=Saved("audit", Restore.ADD_MISSING, by_agent=False),
    ),
    _own_keys(agent_role.BUCKET, NotSaved("`apply` makes it from swarm.toml"), history=1),
    MEMORY := Store(
        stream=agent_memory.STREAM,
        subject=agent_memory.subject,
        settings={
            "max_msgs_per_subject": 1,
            "max_msgs": agent_memory.MAX_MESSAGES,
            "max_msg_size": 2 * agent_memory.CHUNK_BYTES,
            "discard": "new",
        },
        agent_writes=True,
        readers=Readers.ITSELF,
        on_removal=OnRemoval.PURGE,
        backup=Saved("memory", Restore.AS_MEMORY),
    ),
    Store(
        stream=agent_transcript.STREAM,
        subject=agent_transcript.subject,
        settings={
            "max_msgs_per_subject": agent_transcript.MAX_SEGMENTS,
            "max_msg_size": agent_transcript.MAX_SEGMENT_BYTES,
            "max_age": agent_transcript.MAX_AGE_SECONDS * _NANOSECONDS,
            "discard": "new",  # Under `max_storage_mb`, or one agent would evict the others.
        },
        agent_writes=True,
        readers=Readers.ITSELF,
        on_removal=OnRemoval.PURGE,
        backup=Saved("transcripts", Restore.ADD_MISSING),
    ),
    _own_keys(agent_schedules.BUCKET, "schedules", history=1),
    Store(
        stream=agent_answer.stream,
        subject=agent_answer.subject,
        settings={"max_msgs": agent_answer.KEPT, "max_msg_size": 2 * 2**20},
        agent_writes=True,
        readers=Readers.ITS_PEERS,
        on_removal=OnRemoval.DELETE_STREAM,
        backup=Saved("answers", Restore.IF_THERE_ARE_NONE),
    ),
    Store(
        stream=agent_events.STREAM,
        subject=agent_events.subject,
        settings={"max_age": agent_events.MAX_AGE_SECONDS * _NANOSECONDS},
        agent_writes=True,
        readers=Readers.NOBODY,
        on_removal=OnRemoval.KEEP,
        backup=Saved("events", Restore.ADD_MISSING, by_agent=False),
    ),
    Store(
        stream=agent_turns.STREAM,
        subject=agent_turns.subject,
        settings={
            "max_age": agent_progress.KEPT_DAYS * _DAY,
            "max_msgs_per_subject": agent_turns.MAX_BATCHES,
            "max_msg_size": agent_turns.MAX_BATCH_BYTES,
        },
        agent_writes=True,
        readers=Readers.NOBODY,
        on_removal=OnRemoval.KEEP,
        backup=Saved("turns", Restore.ADD_MISSING, by_agent=False),
    ),
    # Its peers write to it, and it reads through a consumer: `grants` has those subjects. Its caps
    # follow the agent's limits.
    MAIL := Store(
        stream=agent_mail.stream,
        subject=lambda agent: agent_mail.subject(agent, "*", ">"),
        settings={
            "retention": "workqueue",
            "discard": "new",
            "max_age": 0,
            "max_bytes": -1,
            "max_msg_size": agent_mail.MAX_MESSAGE_BYTES,
            "duplicate_window": agent_mail.DUPLICATE_WINDOW_SECONDS * _NANOSECONDS,
        },
        agent_writes=False,
        readers=Readers.NOBODY,
        on_removal=OnRemoval.DELETE_STREAM,
        backup=Saved("mail", Restore.AS_MAIL),
    ),
    Store(
        stream=agent_dead.STREAM,
        subject=agent_dead.subject,
        settings={
            "max_msgs_per_subject": agent_dead.MAX_PER_AGENT,
            "max_msg_size": 2 * agent_mail.MAX_MESSAGE_BYTES,
            "discard": "new",
            "discard_new_per_subject": True,
        },
        agent_writes=True,
        readers=Readers.NOBODY,
        on_removal=OnRemoval.KEEP,
        backup=Saved("dead_letters", Restore.ADD_MISSING, by_agent=False),
    ),
    # The log before the work that it names, which stays for a while after it is replaced.
    Store(
        stream=task_log.STREAM,
        subject=task_log.subject,
        settings={
            "max_msgs": task_log.MAX_ENTRIES,
            "max_msg_size": task_log.MAX_ENTRY_BYTES,
            "discard": "new",
            "republish": {
                "src": task_log.subject("*"),
                "dest": task_log.NEWS,
                "headers_only": True,
            },
        },
        agent_writes=True,
        readers=Readers.MEMBERS,
        on_removal=OnRemoval.KEEP,
        backup=Saved("tasks", Restore.AS_TASKS, by_agent=False),
    ),
    Store(
        stream=task_work.STREAM,
        subject=task_work.subject,
        settings={
            "max_msgs": task_work.MAX_CHUNKS,
            "max_msgs_per_subject": 1,
            "max_msg_size": 2 * task_work.CHUNK_BYTES,
            "discard": "new",
            "discard_new_per_subject": True,
        },
        agent_writes=True,
        readers=Readers.MEMBERS,
        on_removal=OnRemoval.KEEP,
        backup=Saved("task_work", Restore.ADD_MISSING, by_agent=False),
    ),
    Store(
        stream=project_state.STREAM,
        subject=lambda _: project_state.subject("*"),
        settings={"max_msgs_per_subject": 1, "discard": "new"},
        agent_writes=False,
        readers=Readers.MEMBERS,
        on_removal=OnRemoval.KEEP,
        backup=NotSaved("the lander makes it from the repository and the log"),
    ),
    HEADERS := Store(
        stream=agent_state.STREAM,
        subject=agent_state.subject,
        settings={
            "max_msgs_per_subject": 1,
            "max_msg_size": 128 * 2**10,
            "republish": {
                "src": agent_state.subject("*"),
                "dest": agent_state.stored_subject("{{wildcard(1)}}"),
            },
        },
        agent_writes=True,
        readers=Readers.EVERYONE,
        on_removal=OnRemoval.PURGE,
        backup=NotSaved("each agent publishes its header again as it connects"),
    ),
    Store(
        stream=agent_subagents.STREAM,
        subject=agent_subagents.subject,
        settings={"max_msgs_per_subject": 1, "max_msg_size": agent_subagents.MAX_BYTES},
        agent_writes=True,
        readers=Readers.NOBODY,
        on_removal=OnRemoval.PURGE,
        backup=NotSaved("each agent publishes its tree again as it connects"),
    ),
    Store(
        stream=swarm_directory.STREAM,
        subject=lambda _: swarm_directory.key_subject(),
        settings=_bucket(swarm_directory.BUCKET, history=1),
        agent_writes=False,
        readers=Readers.EVERYONE,
        on_removal=OnRemoval.KEEP,
        backup=NotSaved("`apply` makes it from swarm.toml"),
    ),
    # A controller takes an agent's lease while it changes the caps of that mailbox.
    LEASES := Store(
        stream="MAILBOX_LEASES",
        subject=lambda agent: f"mailbox-lease.{agent}",
        settings={
            "max_msgs_per_subject": 1,
            "discard": "new",
            "discard_new_per_subject": True,
            "max_age": LEASE_SECONDS * _NANOSECONDS,
            "storage": "memory",
        },
        agent_writes=False,
        readers=Readers.NOBODY,
        on_removal=OnRemoval.KEEP,
        backup=NotSaved("a lease lasts for seconds"),
        on_demand=True,  # It is in memory, and so goes with each restart of the broker.
    ),
)

SAVED = {one.backup.part: (one, one.backup) for one in STORES if isinstance(one.backup, Saved)}


def bucket(name: str) -> Store:
    return next(one for one in STORES if one.stream == jetstream.bucket_stream(name))
