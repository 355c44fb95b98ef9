"""Makes the broker's streams and buckets match the directory."""

import secrets
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from swarm_controller import buckets, jetstream, mailboxes, whole_swarm
from swarm_controller.headway import for_each
from swarm_wire import (
    agent_answer,
    agent_control,
    agent_dead,
    agent_events,
    agent_inference,
    agent_mail,
    agent_progress,
    agent_schedules,
    agent_state,
    swarm_directory,
)
from swarm_wire.agent_progress import Progress
from swarm_wire.client.link import Link
from swarm_wire.client.streams import store
from swarm_wire.codec import decode, encode
from swarm_wire.swarm_directory import Directory

if TYPE_CHECKING:
    from swarm_host.listener_schema import BrokerConfig

_SHARED_STREAMS: list[dict[str, Any]] = [
    {
        "name": agent_state.STREAM,
        "subjects": [agent_state.subject("*")],
        "max_msgs_per_subject": 1,
        "max_msg_size": 128 * 2**10,
        "allow_direct": True,
        "republish": {
            "src": agent_state.subject("*"),
            "dest": agent_state.stored_subject("{{wildcard(1)}}"),
        },
    },
    {
        "name": agent_events.STREAM,
        "subjects": [agent_events.subject("*")],
        "max_age": agent_events.MAX_AGE_SECONDS * 10**9,
    },
    {
        "name": agent_dead.STREAM,
        "subjects": [agent_dead.subject("*")],
        "max_msgs_per_subject": agent_dead.MAX_PER_AGENT,
        "max_msg_size": 2 * agent_mail.MAX_MESSAGE_BYTES,
        "discard": "new",
        "discard_new_per_subject": True,
    },
    {
        "name": agent_progress.STREAM,
        "subjects": [agent_progress.subject("*")],
        "max_msgs_per_subject": 1,
        "max_msg_size": agent_progress.MAX_BYTES,
        "allow_direct": True,
    },
    buckets.bucket_config(agent_control.BUCKET),
    buckets.bucket_config(agent_schedules.BUCKET, history=1),
    buckets.bucket_config(swarm_directory.BUCKET, history=1),
    mailboxes.LEASES,
]


@dataclass(frozen=True)
class Applied:
    agents: list[str]
    added: list[str]
    removed: list[str]
    draining: list[str]
    """Agents whose mailbox holds more than its cap."""
    kept_mail: dict[str, int]
    """Unread mail of agents that have left `swarm.toml`. `remove-agent` drops it."""
    warnings: list[str]


@dataclass(frozen=True)
class Storage:
    replicas: int
    history_bytes: int

    @classmethod
    def of(cls, broker: "BrokerConfig") -> "Storage":
        """The broker sets the history's share aside, so it must leave room for mail."""
        share = (broker.max_storage_mb or 2**30) * 2**20 // 4
        return cls(broker.replicas, min(agent_events.MAX_BYTES, share))

    def fit(self, config: dict[str, Any]) -> dict[str, Any]:
        bound = {"max_bytes": self.history_bytes} if config["name"] == agent_events.STREAM else {}
        return config | bound | {"num_replicas": self.replicas}


async def shrink_history(link: Link, storage: Storage) -> None:
    """Comes before a lower limit on storage: once 2.10 is over that, it refuses this change too."""
    info = await jetstream.stream_info(link, agent_events.STREAM)
    if info and info.config["max_bytes"] > storage.history_bytes:
        smaller = {"name": agent_events.STREAM, "max_bytes": storage.history_bytes}
        await jetstream.put_stream(link, smaller, info)


async def provision(link: Link, directory: Directory, storage: Storage) -> Applied:
    streams = await jetstream.all_streams(link)
    for config in _SHARED_STREAMS:
        await jetstream.put_stream(link, storage.fit(config), streams.get(config["name"]))
    if storage.replicas > 1:
        # Not left to the first write, which would then fail while any node is down.
        await buckets.make_if_missing(link, agent_inference.BUCKET)
    for name, info in streams.items():  # Those that are made elsewhere.
        if name == agent_inference.STREAM or mailboxes.owner(name):
            await jetstream.put_stream(link, storage.fit({"name": name}), info)
    stored = await buckets.read(link, swarm_directory.BUCKET, swarm_directory.KEY)
    before = decode(stored.data, Directory).agents if stored and not stored.deleted else {}

    async def house(agent: str) -> bool:
        if agent not in before:
            await whole_swarm.inherit(link, agent)
        answers = storage.fit(_answer_stream(agent))
        await jetstream.put_stream(link, answers, streams.get(answers["name"]))
        return await mailboxes.shape(link, agent)

    template = await whole_swarm.template(link)
    # Mailboxes first, so that nobody is listed who cannot take mail.
    loose = await for_each("setting up mailboxes", house, directory.agents, at_once=8)
    await buckets.rewrite(
        link, swarm_directory.BUCKET, swarm_directory.KEY, lambda _: encode(directory)
    )
    limits_changed = template != await whole_swarm.template(link)
    for agent in directory.agents.keys() - before.keys():  # One may be running, and waiting.
        await buckets.signal(link, agent_control.BUCKET, agent, 0)
        if limits_changed:
            await mailboxes.shape(link, agent)
    owners = filter(None, map(mailboxes.owner, streams))
    unread = {a: await mailboxes.close(link, a) for a in owners if a not in directory.agents}
    kept_mail = {agent: count for agent, count in unread.items() if count}
    warnings = [
        f"{agent} has left swarm.toml with {count} unread message(s); "
        f"put it back, or drop them with `remove-agent {agent}`"
        for agent, count in kept_mail.items()
    ]
    return Applied(
        agents=list(directory.agents),
        added=[agent for agent in directory.agents if agent not in before],
        removed=[agent for agent in before if agent not in directory.agents],
        draining=[
            agent for agent, is_loose in zip(directory.agents, loose, strict=True) if is_loose
        ],
        kept_mail=kept_mail,
        warnings=warnings + _one_sided_links(directory),
    )


def fixed_streams(directory: Directory, storage: Storage | None) -> list[dict[str, Any]]:
    """What `provision` makes, but for the caps of the mailboxes."""
    own = (_answer_stream, mailboxes.fixed_config)
    configs = [*_SHARED_STREAMS, *(make(agent) for agent in directory.agents for make in own)]
    return list(map(storage.fit, configs)) if storage else configs


async def erase(link: Link, agent: str) -> None:
    """Drops all that the broker has of an agent, but its dead letters and its events."""
    for bucket in (agent_inference.BUCKET, agent_control.BUCKET, agent_schedules.BUCKET):
        await buckets.purge(link, bucket, agent)
    header = {"filter": agent_state.subject(agent)}
    await jetstream.change(link, f"STREAM.PURGE.{agent_state.STREAM}", header)
    # Its journal stays on its hive, where a later agent of that name must not take it for its own.
    fresh = Progress(successor=secrets.token_hex(8))
    await store(link, agent_progress.subject(agent), encode(fresh), {})
    await jetstream.delete_stream(link, agent_answer.stream(agent))
    await jetstream.delete_stream(link, agent_mail.stream(agent))


def _answer_stream(agent: str) -> dict[str, Any]:
    return {
        "name": agent_answer.stream(agent),
        "subjects": [agent_answer.subject(agent)],
        "max_msgs": agent_answer.KEPT,
        "max_msg_size": 2 * 2**20,
        "allow_direct": True,
    }


def _one_sided_links(directory: Directory) -> list[str]:
    return [
        f"{agent} lists {peer} as a peer, but "
        + (
            f"{peer} does not list {agent}"
            if peer in directory.agents
            else "no agent has that name"
        )
        for agent, member in directory.agents.items()
        for peer in member.peers or ()
        if peer != agent and not directory.linked(agent, peer)
    ]
