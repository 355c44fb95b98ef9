"""Whether the local agents would have a sandbox, a harness and a login here.

`up` and `add-agent` say so too.
"""

import os
from collections.abc import Container, Iterator, Mapping

from swarm_controller.doctor.finding import Finding, Level, failure, warning
from swarm_host import confinement
from swarm_host.config import credentials
from swarm_host.config.providers import ANTHROPIC
from swarm_host.config.schema import AgentConfig, SwarmConfig
from swarm_host.layout import SwarmDir
from swarm_host.memory import memory_mb
from swarm_wire.agent_state import Confinement
from swarm_wire.names import listed

_IDLE_AGENT_MB = 0.85


def sandbox(config: SwarmConfig) -> Iterator[Finding]:
    if not any(one.sandbox and one.kind.starts_programs(one) for one in _local(config).values()):
        return
    found = confinement.available()
    if found.kind is Confinement.NONE:
        yield failure("sandbox", f"agents can run no command: {found.problem}", found.mend)
    elif found.kind is Confinement.BUBBLEWRAP:
        yield Finding("sandbox", Level.OK, f"agents run in {found.bwrap}")
    else:
        text = f"{found.problem}, so agents run under {found.kind}. {confinement.LANDLOCK_CANNOT}"
        yield warning("sandbox", text, found.mend)


def memory(config: SwarmConfig) -> Iterator[Finding]:
    agents = len(_local(config))
    if (needed := round(agents * _IDLE_AGENT_MB)) > (there := memory_mb()):
        text = f"{agents:,} idle agents need {needed:,} MiB of memory, and there are {there:,}"
        yield failure("memory", text, "mark some `external`, and run those on another hive")


def logins(
    config: SwarmConfig, environment: Mapping[str, str], running: Container[str] = ()
) -> Iterator[Finding]:
    """An agent that runs has its own environment, and raises an alert if that has no key."""
    by_mend: dict[str, list[str]] = {}
    for name, one in _local(config).items():
        if name not in running and one.kind.calls_a_model and one.kind.needs_a_key:
            isolated = confinement.of_agent(one.sandbox).isolates
            if mend := credentials.mend_for_no_key(one, environment, isolated=isolated):
                by_mend.setdefault(mend, []).append(name)
    for mend, names in by_mend.items():
        text = f"in this shell's environment there is no model key for {listed(names)}"
        yield failure("logins", text, mend)


def installs(config: SwarmConfig, swarm: SwarmDir) -> Iterator[Finding]:
    """Only the programs that have a known way to be installed. Any other may yet be built."""
    for name, one in _local(config).items():
        workdir = swarm.workdir(name, one.workdir)
        for program, mend in one.kind.missing_programs(one, swarm, workdir):
            if program in one.kind.installs:
                yield failure("harnesses", f"{name} needs {program}, which is not on PATH", mend)


def of_a_new_agent(config: SwarmConfig, swarm: SwarmDir, name: str) -> list[str]:
    """`up` has already said so if there is no key of Anthropic's."""
    if (agent := config.agents[name]).kind.credentials.providers == (ANTHROPIC,):
        return []
    alone = SwarmConfig(agents={name: agent})
    return _spelt([*installs(alone, swarm), *logins(alone, os.environ)])


def warnings(config: SwarmConfig, swarm: SwarmDir, environment: Mapping[str, str]) -> list[str]:
    """With no agent yet, those for the one that `add-agent` would add."""
    config = config if config.agents else SwarmConfig(agents={"a new agent": AgentConfig()})
    return _spelt([*sandbox(config), *installs(config, swarm), *logins(config, environment)])


def room(config: SwarmConfig) -> list[str]:
    return _spelt(list(memory(config)))


def _spelt(found: list[Finding]) -> list[str]:
    return [f"{one.text}; {one.mend}" for one in found if one.mend]


def _local(config: SwarmConfig) -> dict[str, AgentConfig]:
    return {name: agent for name, agent in config.agents.items() if agent.local}
