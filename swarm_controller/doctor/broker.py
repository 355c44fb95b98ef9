"""Checks of the broker's servers."""

import ssl
from collections.abc import AsyncIterator
from datetime import datetime

from swarm_controller.broker import files, system
from swarm_controller.broker.binary import OLDEST, version_in
from swarm_controller.broker.keyring import key_files
from swarm_controller.doctor.finding import APPLY, Finding, Level, checked, failure, warning
from swarm_controller.store import jetstream
from swarm_controller.store.access import Access
from swarm_controller.store.jetstream import StreamInfo
from swarm_host.config.schema import SwarmConfig
from swarm_wire import agent_mail
from swarm_wire.client.link import Link
from swarm_wire.client.streams import Response
from swarm_wire.codec import Payload
from swarm_wire.errors import SwarmError
from swarm_wire.names import listed

_RENEW_DAYS = 90
_NEARLY_FULL = 0.7


class _Limits(Payload, frozen=True):
    max_storage: int = -1


class _Usage(Response, frozen=True):
    storage: int = 0
    limits: _Limits = _Limits()


async def findings(
    access: Access, link: Link, config: SwarmConfig | None
) -> AsyncIterator[Finding]:
    server = f"nats-server {link.server_version} at {access.url()}"
    if version_in(link.server_version) < OLDEST:
        yield failure("server", f"{server} is too old", "install 2.10 or newer")
    else:
        yield Finding("server", Level.OK, server)
    if certificate := link.certificate:
        yield _expiry(certificate["notAfter"], link.now())
    try:
        async with access.connect(system=True) as admin:
            servers = await system.roll_call(admin)
            yield _fsync(servers)
            if link.clustered:
                for finding in _cluster(servers, await jetstream.all_streams(link)):
                    yield finding
            if config and all(path.exists() for path in key_files(access.swarm, config)):
                yield await _accounts(access, admin, servers, config)
    except SwarmError as error:
        text = f"fsync and the accounts are not checked: {error}"
        yield warning("fsync", text, "run this where keys/system.key is")
    yield await _storage(link)


def _expiry(not_after: str, now: datetime) -> Finding:
    days = int(ssl.cert_time_to_seconds(not_after) - now.timestamp()) // 86400
    text = f"the broker's certificate is good for {days} more days"
    if days > _RENEW_DAYS:
        return Finding("tls", Level.OK, text)
    return warning("tls", text, "`swarm-controller rotate-key --tls`")


def _cluster(servers: system.Servers, streams: dict[str, StreamInfo]) -> list[Finding]:
    names = listed(server.name for server in servers.present)
    replicas = (one for info in streams.values() for one in info.cluster.replicas or ())
    behind = {replica.name for replica in replicas if not replica.current}
    problems = []
    if servers.absent:
        text = f"{servers.absent} node(s) do not answer, and {names} do"
        problems.append(failure("cluster", text, "start them before another fails"))
    elif behind:
        mend = "let it catch up before you stop another, or see its log"
        problems.append(warning("cluster", f"{listed(behind)} is behind the others", mend))
    return checked("cluster", f"{names} are up to date", problems)


async def _storage(link: Link) -> Finding:
    usage = await jetstream.ask(link, "INFO", {}, _Usage)
    limit, text = usage.limits.max_storage, f"it holds {usage.storage / 2**20:.1f} MiB"
    if limit > 0 and usage.storage > limit * _NEARLY_FULL:
        level = (
            Level.FAILURE if limit - usage.storage < agent_mail.MAX_MESSAGE_BYTES else Level.WARNING
        )
        text += f" of {limit / 2**20:.0f}, and refuses every write when it is full"
        return Finding("storage", level, text, f"raise max_storage_mb, and {APPLY}")
    return Finding("storage", Level.OK, text)


def _fsync(servers: system.Servers) -> Finding:
    if all(server.syncs_always for server in servers.present):
        return Finding("fsync", Level.OK, "each write is on disk before it is acknowledged")
    return warning(
        "fsync",
        "the broker acknowledges a write before it is on disk, so a power cut can lose mail",
        'set sync_interval = "always" under [broker], and restart the broker on the new config',
    )


async def _accounts(
    access: Access, admin: Link, servers: system.Servers, config: SwarmConfig
) -> Finding:
    marker = files.accounts_of(access.swarm, config).marker
    if not await system.lacking_accounts(admin, servers, marker):
        return Finding("accounts", Level.OK, "the broker has the keys and peers of swarm.toml")
    mend = f"{APPLY}; on a broker that you run, first install the output of `broker-config`"
    return failure("accounts", "the broker's keys or peers are not those of swarm.toml", mend)
