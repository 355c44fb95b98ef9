"""Checks that need no broker: the secrets and the programs on this machine."""

import shlex
import stat
from collections.abc import Iterator

from swarm_controller.broker.keyring import key_files
from swarm_controller.dashboard.site import TokenRole, read_token, token_file
from swarm_controller.doctor.finding import APPLY, Finding, checked, failure
from swarm_controller.store.access import Access
from swarm_host.config.loading import load_config
from swarm_host.config.schema import AgentConfig, SwarmConfig
from swarm_host.layout import SwarmDir
from swarm_wire.client.key_file import read_seed
from swarm_wire.errors import SwarmError
from swarm_wire.names import listed


def findings(access: Access, config: SwarmConfig | None) -> Iterator[Finding]:
    yield from checked("keys", "each is there, and private", _keys(access, config))
    if config:
        local = {name: agent for name, agent in config.agents.items() if agent.local}
        missing = (one for name in local for one in _programs(access.swarm, name, local[name]))
        yield from _unapplied(access.swarm, config)
        yield from checked("harnesses", f"{len(local)} local agent(s) have their programs", missing)


def _unapplied(swarm: SwarmDir, config: SwarmConfig) -> Iterator[Finding]:
    """The projects, and how agents run. The broker's own checks compare all else."""
    if not swarm.applied_config.exists():
        return
    before = load_config(swarm.applied_config)
    applied, projects = before.agents, sorted({*config.projects, *before.projects})
    edited = [name for name in projects if config.projects.get(name) != before.projects.get(name)]
    edited += [
        name
        for name, agent in config.agents.items()
        if name in applied
        and (agent.run_keys(), agent.local) != (applied[name].run_keys(), applied[name].local)
    ]
    if edited:
        yield failure("config", f"an edit of swarm.toml is not applied: {listed(edited)}", APPLY)


def _keys(access: Access, config: SwarmConfig | None) -> Iterator[Finding]:
    swarm = access.swarm
    keys = dict.fromkeys([access.key_file, *(key_files(swarm, config) if config else ())])
    for path in keys:
        try:
            read_seed(path)
        except SwarmError as error:
            mend = "put it back from a backup"
            if path not in (access.key_file, swarm.system_key):
                mend += f", or see that it is gone and {APPLY}, which makes a new one"
            yield failure("keys", error.problem, mend)
    for role in TokenRole:
        try:
            if token_file(swarm, role).exists():
                read_token(swarm, role)
        except SwarmError as error:
            yield failure("keys", error.problem, "delete it, and restart `up` or `serve`")
    for path in (*keys, swarm.ca_key, *(token_file(swarm, role) for role in TokenRole)):
        if path.exists() and (mode := stat.S_IMODE(path.stat().st_mode)) & 0o077:
            text = f"{path} has mode {mode:04o}, so others may have it"
            yield failure("keys", text, f"chmod 600 {shlex.quote(str(path))}")


def _programs(swarm: SwarmDir, name: str, agent: AgentConfig) -> Iterator[Finding]:
    workdir = swarm.workdir(name, agent.workdir)
    for program, mend in agent.kind.missing_programs(agent, swarm, workdir):
        yield failure("harnesses", f"{name} needs {program}, which cannot be run", mend)
