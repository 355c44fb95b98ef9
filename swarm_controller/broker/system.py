"""What the system key asks of the broker's servers. It goes over NATS, so they may be anywhere."""

import asyncio
import secrets
from dataclasses import dataclass
from typing import Any

import anyio

from swarm_controller.broker.binary import check_fit_for_cluster
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link, Msg
from swarm_wire.client.streams import Response
from swarm_wire.codec import decode
from swarm_wire.errors import SwarmError
from swarm_wire.names import listed

_RELOAD_SECONDS = 60
_ROLL_CALL_SECONDS = 2


class ConfigDiffers(SwarmError):
    """The broker reads a config file that we do not write."""


class _SystemResponse(Response, frozen=True):
    data: dict[str, Any] | None = None


@dataclass(frozen=True)
class Server:
    id: str
    name: str
    version: str
    syncs_always: bool
    cluster_size: int
    last_reload: str | None
    """When that was, if it has had any."""


@dataclass(frozen=True)
class Servers:
    present: list[Server]
    absent: int


async def roll_call(system: Link) -> Servers:
    own = _server(await _ask(system, system.server_id, "VARZ"))
    if not system.clustered:
        return Servers([own], 0)
    found, all_here = {own.id: own}, asyncio.Event()

    async def on_reply(message: Msg) -> None:
        server = _server(decode(message.data, _SystemResponse).data or {})
        found[server.id] = server
        if len(found) >= own.cluster_size:
            all_here.set()

    async with system.subscribed(inbox := f"_INBOX.{secrets.token_hex(8)}", on_reply):
        await system.publish("$SYS.REQ.SERVER.PING.VARZ", reply=inbox)
        with anyio.move_on_after(_ROLL_CALL_SECONDS):
            await all_here.wait()
    present = sorted(found.values(), key=lambda server: server.name)
    return Servers(present, max(own.cluster_size - len(present), 0))


def check_replicas(servers: Servers, replicas: int) -> None:
    if replicas > 1:
        for server in servers.present:
            check_fit_for_cluster(server.version)
        if len(servers.present) + servers.absent < replicas:
            raise SwarmError(
                f"replicas = {replicas} needs a cluster of as many servers",
                "list its [broker.nodes], and see `broker-config`",
            )


async def reload_accounts(system: Link, servers: Servers, marker: str) -> None:
    """Raises `ConfigDiffers` unless each then has the accounts that `marker` stands for."""
    # A new account's imports are dead until a second reload.
    for _ in range(2):
        await fan_out(lambda server: _ask(system, server.id, "RELOAD"), servers.present)
    if behind := await lacking_accounts(system, servers, marker):
        which = f"the node {listed(behind)}" if system.clustered else "the broker"
        raise ConfigDiffers(
            f"{which} still has the keys and peers of an older swarm.toml",
            "install the output of `swarm-controller broker-config`, then run `apply`",
        )


async def lacking_accounts(system: Link, servers: Servers, marker: str) -> list[str]:
    return [
        server.name
        for server in servers.present
        if marker not in (await _ask(system, server.id, "ACCOUNTZ")).get("accounts", [])
    ]


def _server(varz: dict[str, Any]) -> Server:
    jetstream = varz.get("jetstream", {})
    return Server(
        varz.get("server_id", ""),
        varz.get("server_name", ""),
        varz.get("version", ""),
        bool(jetstream.get("config", {}).get("sync_always")),
        jetstream.get("meta", {}).get("cluster_size", 1),
        None if varz.get("config_load_time") == varz.get("start") else varz["config_load_time"],
    )


async def _ask(system: Link, server_id: str, what: str) -> dict[str, Any]:
    subject = f"$SYS.REQ.SERVER.{server_id}.{what}"
    reply = decode((await system.request(subject, timeout=_RELOAD_SECONDS)).data, _SystemResponse)
    reply.check()
    return reply.data or {}
