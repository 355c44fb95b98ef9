"""Checks of the server, and of what it holds against `swarm.toml`."""

from collections.abc import AsyncIterator, Iterator

from swarm_controller import jetstream, provisioning
from swarm_controller.broker import config as broker_config
from swarm_controller.broker import system
from swarm_controller.broker.binary import OLDEST, version_in
from swarm_controller.connection import Access
from swarm_controller.doctor.finding import APPLY, Finding, Level, checked, failure, warning
from swarm_controller.keyring import key_files, public_keys
from swarm_host.config_schema import SwarmConfig
from swarm_wire import agent_mail, agent_state
from swarm_wire.agent_state import Header, TurnState
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.client.roster import Roster
from swarm_wire.errors import SwarmError
from swarm_wire.names import listed

_MAX_SKEW_SECONDS = 5


async def findings(
    access: Access, link: Link, config: SwarmConfig | None
) -> AsyncIterator[Finding]:
    server = f"nats-server {link.server_version} at {access.url()}"
    if version_in(link.server_version) < OLDEST:
        yield failure("server", f"{server} is too old", "install 2.10 or newer")
    else:
        yield Finding("server", Level.OK, server)
    try:
        async with access.connect(access.swarm.system_key) as admin:
            yield await _fsync(admin)
            if config and all(path.exists() for path in key_files(access.swarm, config)):
                yield await _accounts(access, admin, config)
    except SwarmError as error:
        text = f"fsync and the accounts are not checked: {error}"
        yield warning("fsync", text, "run this where keys/system.key is")
    for finding in checked("streams", "each is as it should be", await _streams(link, config)):
        yield finding
    await jetstream.stream_info(link, agent_state.STREAM)  # Sets the clock.
    roster = Roster(link)
    headers = await fan_out(roster.header, (await roster.directory()).agents)
    good = f"all are within {_MAX_SKEW_SECONDS} s of the broker's"
    for finding in checked("clocks", good, _clocks(link, headers)):
        yield finding


async def _fsync(admin: Link) -> Finding:
    if await system.syncs_always(admin):
        return Finding("fsync", Level.OK, "each write is on disk before it is acknowledged")
    return warning(
        "fsync",
        "the broker acknowledges a write before it is on disk, so a power cut can lose mail",
        'set sync_interval = "always" under [broker], and restart the broker on the new config',
    )


async def _accounts(access: Access, admin: Link, config: SwarmConfig) -> Finding:
    wanted = broker_config.accounts(config.directory(), public_keys(access.swarm, config))
    if await system.has_accounts(admin, wanted.marker):
        return Finding("accounts", Level.OK, "the broker has the keys and peers of swarm.toml")
    mend = f"{APPLY}; on a broker that you run, first install the output of `broker-config`"
    return failure("accounts", "the broker's keys or peers are not those of swarm.toml", mend)


async def _streams(link: Link, config: SwarmConfig | None) -> list[Finding]:
    streams, directory = await jetstream.all_streams(link), await Roster(link).directory()
    wanted = config.directory().agents if config else directory.agents
    configs = provisioning.fixed_streams(directory)
    mailboxes = list(map(agent_mail.stream, directory.agents))
    problems = {
        "swarm.toml and the broker differ on": [
            name
            for name in wanted.keys() | directory.agents.keys()
            if wanted.get(name) != directory.agents.get(name)
        ],
        "these streams are missing:": [
            name for name in (*(one["name"] for one in configs), *mailboxes) if name not in streams
        ],
        "these streams are set up otherwise than they should be:": [
            one["name"]
            for one in configs
            if one["name"] in streams and not streams[one["name"]].matches(one)
        ],
        "these mailboxes have no consumer:": [
            name for name in mailboxes if name in streams and not streams[name].state.consumer_count
        ],
    }
    return [
        failure("streams", f"{problem} {listed(names)}", APPLY)
        for problem, names in problems.items()
        if names
    ]


def _clocks(link: Link, headers: list[Header]) -> Iterator[Finding]:
    skews = {"this machine": link.clock_skew_seconds}
    for header in headers:
        if header.turn_state != TurnState.OFFLINE and header.clock_skew_seconds:
            skews[f"the hive {header.hive}"] = header.clock_skew_seconds
    for machine, skew in skews.items():
        if abs(skew) > _MAX_SKEW_SECONDS:
            way = "ahead of" if skew > 0 else "behind"
            text = f"the clock of {machine} is {abs(skew)} s {way} the broker's"
            yield warning("clocks", text, "run NTP on both: `timedatectl set-ntp true`")
