"""Checks of what the broker holds: its streams against `swarm.toml`, and the agents' clocks."""

from collections.abc import AsyncIterator, Iterator

from swarm_controller.doctor.finding import APPLY, Finding, checked, failure, warning
from swarm_controller.store import jetstream, provisioning
from swarm_controller.store.directory import DirectoryReader
from swarm_controller.store.provisioning import Storage
from swarm_host.config.schema import SwarmConfig
from swarm_wire import agent_mail
from swarm_wire.agent_state import Header, TurnState
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.names import listed

_MAX_SKEW_SECONDS = 5


async def findings(link: Link, config: SwarmConfig | None) -> AsyncIterator[Finding]:
    for finding in checked("streams", "each is as it should be", await _streams(link, config)):
        yield finding
    await jetstream.sync_clock(link)
    reader = DirectoryReader(link)
    headers = await fan_out(reader.header, (await reader.directory()).agents)
    good = f"all are within {_MAX_SKEW_SECONDS} s of the broker's"
    for finding in checked("clocks", good, _clocks(link, headers)):
        yield finding


async def _streams(link: Link, config: SwarmConfig | None) -> list[Finding]:
    streams, directory = await jetstream.all_streams(link), await DirectoryReader(link).directory()
    wanted = config.directory().agents if config else directory.agents
    configs = provisioning.fixed_streams(directory, Storage.of(config.broker) if config else None)
    mailboxes = list(map(agent_mail.stream, directory.agents))
    problems = {
        "swarm.toml and the broker differ on": [
            name
            for name in wanted.keys() | directory.agents.keys()
            if wanted.get(name) != directory.agents.get(name)
        ],
        "these streams are missing:": [
            one["name"] for one in configs if one["name"] not in streams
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
