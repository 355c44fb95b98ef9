"""Makes the broker match `swarm.toml`: first its accounts, and then its streams."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from swarm_controller.actions import projects
from swarm_controller.broker import files, system
from swarm_controller.broker.config import Accounts
from swarm_controller.broker.keyring import public_keys
from swarm_controller.broker.system import Servers
from swarm_controller.members import auditing, up_receipt
from swarm_controller.pools import settling
from swarm_controller.store import audit_outbox, counting, provisioning
from swarm_controller.store.access import Access
from swarm_controller.store.provisioning import Applied, Storage
from swarm_host.config.loading import config_text, parse_config
from swarm_host.config.roles import role_of
from swarm_host.config.schema import SwarmConfig
from swarm_host.config.servers import BrokerConfig
from swarm_host.files import write_text
from swarm_host.layout import SwarmDir
from swarm_host.locks import locked_within
from swarm_wire.client.link import Link
from swarm_wire.errors import SwarmError

_LOCK_SECONDS = 120
_NEEDING_NO_RESTART = {"replicas", "max_storage_mb"}


@asynccontextmanager
async def membership_lock(access: Access) -> AsyncIterator[None]:
    """Whoever changes `swarm.toml` or the keys holds this, so that no change is lost."""
    swarm = access.swarm
    if access.key_file != swarm.controller_key and not swarm.config.exists():
        raise SwarmError(
            f"members are changed where swarm.toml and the keys are, which is not {swarm.root}",
            "run this there, or give --dir",
        )
    problem = "another command is still changing the membership"
    async with locked_within(_LOCK_SECONDS, swarm.membership_lock, problem, "try again"):
        yield


async def apply(
    access: Access,
    text: str,
    config: SwarmConfig,
    action: str = "apply",
    newcomer: str | None = None,
) -> Applied:
    """`config` is `text`, parsed, and `action` is for the audit log. A `newcomer` is an agent whose
    table is all that `text` adds to what was last applied. Call it under the `membership_lock`."""
    swarm, storage = access.swarm, Storage.of(config.broker)
    earlier = config_text(swarm.applied_config)
    async with access.connect() as link:
        link.allow_for(len(config.agents))
        if swarm.unfinished_apply.exists():
            newcomer = None
        write_text(swarm.unfinished_apply, "")
        if config.broker.max_storage_mb and (large := await provisioning.oversized(link, storage)):
            # A broker that is over its limit refuses to make even one of them smaller.
            await install_accounts(access, config, action, limits_storage=False)
            await provisioning.shrink(link, large, storage)
        warnings = await install_accounts(access, config, action)
        directory = config.directory()
        if newcomer and not await provisioning.lacks_only(link, directory, newcomer):
            newcomer = None
        agents = {newcomer: config.agents[newcomer]} if newcomer else config.agents
        roles = {name: role_of(agent) for name, agent in agents.items()}
        applied = await provisioning.provision(link, directory, roles, storage)
        await projects.announce(link, config.projects_for_members(), list(agents))
        await settling.settle_all(link)
        await audit_outbox.send(swarm, link)
    if earlier not in ("", text) and not newcomer:
        before = parse_config(earlier, swarm.applied_config)
        if _fixed(before.broker) != _fixed(config.broker):
            warnings.append("[broker] has changed, and takes effect when the broker restarts")
        if before.dashboard != config.dashboard:
            warnings.append("[dashboard] has changed, and takes effect when it restarts")
    warnings += [
        f"{name}: the {agent.kind.name} harness ignores {', '.join(ignored)}"
        for name, agent in agents.items()
        if agent.local and (ignored := agent.ignored_keys())
    ]
    warnings += _unknown_members(config)
    write_text(swarm.applied_config, text)
    swarm.unfinished_apply.unlink()
    applied.warnings.extend([*warnings, *await up_receipt.wait(swarm)])
    return applied


async def install_accounts(
    access: Access, config: SwarmConfig, action: str, *, limits_storage: bool = True
) -> list[str]:
    """Returns any warnings."""
    async with access.connect(system=True) as admin:
        admin.allow_for(len(config.agents))
        servers = await system.roll_call(admin)
        system.check_replicas(servers, config.broker.replicas)
        with counting.count("installing accounts", len(config.agents), counted=False):
            keys = public_keys(access.swarm, config)
            auditing.record_changes(access.swarm, config, keys, action)
            if not limits_storage:
                config = replace(config, broker=replace(config.broker, max_storage_mb=None))
            accounts = files.write_accounts(access.swarm, config, keys)
            # Only a reload picks up a certificate, and nothing tells whether one has changed.
            has_certificates = config.broker.tls or config.broker.nodes
            if has_certificates or not await _are_live(access.swarm, admin, servers, accounts):
                await _reload(access.swarm, admin, servers, accounts)
    absent = (
        f"{servers.absent} node(s) did not answer, and each will start with the keys in its own "
        "accounts.conf; see that it is the current one"
    )
    return [*accounts.warnings, *([absent] if servers.absent else [])]


async def _are_live(swarm: SwarmDir, admin: Link, servers: Servers, accounts: Accounts) -> bool:
    """An account works if the server started with it, or if we saw our reloads through."""
    finished = config_text(swarm.finished_reloads).split()
    if any(one.last_reload not in (None, *finished) for one in servers.present):
        return False
    return not await system.lacking_accounts(admin, servers, accounts.marker)


async def _reload(swarm: SwarmDir, admin: Link, servers: Servers, accounts: Accounts) -> None:
    await system.reload_accounts(admin, servers, accounts.marker)
    reloaded = (await system.roll_call(admin)).present if not admin.clustered else []
    write_text(swarm.finished_reloads, " ".join(one.last_reload or "" for one in reloaded))


def _unknown_members(config: SwarmConfig) -> list[str]:
    known = {"@all", *config.agents, *(f"@{t}" for one in config.agents.values() for t in one.tags)}
    return [
        f"the project {name} names {term}, which stands for no agent"
        for name, project in config.projects.items()
        for term in project.members
        if term not in known
    ]


def _fixed(broker: BrokerConfig) -> object:
    return {key: one for key, one in broker.given().items() if key not in _NEEDING_NO_RESTART}
