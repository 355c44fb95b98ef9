"""Makes the broker's streams and buckets match the directory and the table of stores."""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any

from swarm_controller.store import (
    buckets,
    header_stream,
    jetstream,
    mailboxes,
    transcript_room,
    whole_swarm,
)
from swarm_controller.store.counting import for_each
from swarm_controller.store.jetstream import StreamInfo
from swarm_wire import (
    agent_control,
    agent_events,
    agent_role,
    agent_transcript,
    agent_turns,
    audit_log,
    swarm_directory,
)
from swarm_wire.agent_progress import Progress
from swarm_wire.agent_role import Role
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.client.streams import store
from swarm_wire.codec import decode, encode
from swarm_wire.jetstream import bucket_stream
from swarm_wire.stores import HEADERS, MAIL, STORES, OnRemoval
from swarm_wire.swarm_directory import Directory, Member

if TYPE_CHECKING:
    from swarm_host.config.servers import BrokerConfig

_SHARED = [one for one in STORES if not one.per_agent]
_PER_AGENT = [one for one in STORES if one.per_agent]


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
    shares: dict[str, int]
    """In bytes, by stream. The broker sets them aside, so they must leave room for mail."""

    @classmethod
    def of(cls, broker: "BrokerConfig") -> "Storage":
        quarter = (broker.max_storage_mb or 0) * 2**20 // 4
        shares = {
            agent_events.STREAM: min(agent_events.MAX_BYTES, quarter or agent_events.MAX_BYTES),
            agent_transcript.STREAM: quarter or -1,
            agent_turns.STREAM: min(agent_turns.MAX_BYTES, quarter // 8 or agent_turns.MAX_BYTES),
            audit_log.STREAM: min(audit_log.MAX_BYTES, quarter // 4 or audit_log.MAX_BYTES),
        }
        return cls(broker.replicas, shares)

    def fit(self, config: dict[str, Any]) -> dict[str, Any]:
        share = self.shares.get(config["name"])
        return config | ({"max_bytes": share} if share else {}) | {"num_replicas": self.replicas}


async def oversized(link: Link, storage: Storage) -> list[StreamInfo]:
    """The streams that may take more than their shares."""
    found = [(await jetstream.stream_info(link, name), one) for name, one in storage.shares.items()]
    return [info for info, share in found if info and not 0 < info.config["max_bytes"] <= share]


async def shrink(link: Link, streams: list[StreamInfo], storage: Storage) -> None:
    for info in streams:
        share = storage.shares[name := info.config["name"]]
        if name == agent_transcript.STREAM:
            await transcript_room.make_room(link, share)
        await jetstream.put_stream(link, {"name": name, "max_bytes": share}, info)


async def provision(
    link: Link, directory: Directory, roles: Mapping[str, Role], storage: Storage
) -> Applied:
    """Of the agents in the directory, it sees only to those that have one of the `roles`."""
    is_whole = len(roles) == len(directory.agents)
    streams = await (jetstream.all_streams(link) if is_whole else _streams_of(link, roles))
    for one in _SHARED:
        if one is HEADERS:
            await header_stream.put(link, storage.fit(one.config()), streams.get(one.name()))
        # On a cluster nothing is left to its first write, which would fail while any node is down.
        elif not one.on_demand or storage.replicas > 1 or one.name() in streams:
            await jetstream.put_stream(link, storage.fit(one.config()), streams.get(one.name()))
    for name, info in streams.items():
        if mailboxes.owner(name):  # `shape` does all but this.
            await jetstream.put_stream(link, storage.fit({"name": name}), info)

    before = await _listed(link)
    keys = await jetstream.stream_info(link, bucket_stream(agent_role.BUCKET), by_subject=True)
    have_a_role = {key.rpartition(".")[2] for key in (keys and keys.state.subjects) or ()}

    async def set_up(agent: str) -> bool:
        if agent in have_a_role or roles[agent] != Role():
            await _write_role(link, agent, roles[agent])
        if agent not in before:
            await whole_swarm.inherit(link, agent)
        for config in (storage.fit(one.config(agent)) for one in _PER_AGENT if one is not MAIL):
            await jetstream.put_stream(link, config, streams.get(config["name"]))
        return await mailboxes.shape(link, agent, streams.get(MAIL.name(agent)))

    template = await whole_swarm.template(link)
    # Mailboxes first, so that nobody is listed who cannot take mail.
    agents = sorted(roles)
    draining = await for_each("setting up mailboxes", set_up, agents, at_once=8)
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
        draining=list(compress(agents, draining)),
        kept_mail=kept_mail,
        warnings=warnings + _one_sided_links(directory),
    )


async def lacks_only(link: Link, directory: Directory, agent: str) -> bool:
    return (await _listed(link)).keys() == directory.agents.keys() - {agent}


async def _listed(link: Link) -> Mapping[str, Member]:
    stored = await buckets.read(link, swarm_directory.BUCKET, swarm_directory.KEY)
    return decode(stored.data, Directory).agents if stored and not stored.deleted else {}


async def _streams_of(link: Link, agents: Iterable[str]) -> dict[str, StreamInfo]:
    """Their own, and those that all share."""
    names = {one.name(agent) for agent in agents for one in STORES}
    found = await fan_out(partial(jetstream.stream_info, link), names)
    return {info.config["name"]: info for info in found if info}


async def _write_role(link: Link, agent: str, role: Role) -> None:
    stored, wanted = await buckets.read(link, agent_role.BUCKET, agent), encode(role)
    if buckets.value_of(stored) != wanted:
        _, revision = await buckets.rewrite(link, agent_role.BUCKET, agent, lambda _: wanted)
        await buckets.signal(link, agent_role.BUCKET, agent, revision)


def fixed_streams(directory: Directory, storage: Storage | None) -> list[dict[str, Any]]:
    """What `provision` makes, but for the caps of the mailboxes."""
    configs = [one.config() for one in _SHARED if not one.on_demand]
    configs += [one.config(agent) for agent in directory.agents for one in _PER_AGENT]
    return list(map(storage.fit, configs)) if storage else configs


async def erase(link: Link, agent: str) -> None:
    """Drops what the broker has of an agent."""
    for one in STORES:
        stream, subject = one.name(agent), one.subject(agent)
        match one.on_removal:
            case OnRemoval.PURGE:
                await jetstream.change(link, f"STREAM.PURGE.{stream}", {"filter": subject})
            case OnRemoval.MARK_DELETED:
                await jetstream.create_if_missing(link, one.config())
                await store(link, subject, b"", {"KV-Operation": "PURGE", "Nats-Rollup": "sub"})
            case OnRemoval.NAME_A_SUCCESSOR:
                # Its journal stays on its hive, where a namesake must not take it for its own.
                await store(link, subject, encode(Progress(successor=secrets.token_hex(8))), {})
            case OnRemoval.DELETE_STREAM:
                await jetstream.delete_stream(link, stream)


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
