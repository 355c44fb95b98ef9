"""Checks of the receivers of notifications. They send nothing, and need no broker."""

import shutil
from collections.abc import Iterator

from swarm_controller.doctor.finding import APPLY, Finding, checked, failure, warning
from swarm_controller.notify import apprise_sender
from swarm_controller.notify.backlog import Backlog
from swarm_controller.notify.receivers import program_of
from swarm_controller.notify.state import read_state
from swarm_host.config.loading import load_config
from swarm_host.config.receivers import ReceiverConfig
from swarm_host.config.schema import SwarmConfig
from swarm_host.layout import SwarmDir
from swarm_wire.errors import SwarmError
from swarm_wire.names import listed

_CHECK = "notify"


def findings(swarm: SwarmDir, config: SwarmConfig) -> list[Finding]:
    problems = list(unapplied(swarm, config))
    try:
        backlogs = read_state(swarm).backlogs
    except SwarmError as error:
        backlogs = {}
        problems.append(warning(_CHECK, error.problem, "delete it, and restart `up` or `serve`"))
    for name, receiver in config.notify.items():
        problems += _of(swarm, name, receiver, backlogs.get(name, Backlog()))
    if not config.notify:
        return problems
    return checked(_CHECK, f"no failure is known of {listed(config.notify)}", problems)


def unapplied(swarm: SwarmDir, config: SwarmConfig) -> Iterator[Finding]:
    if swarm.applied_config.exists():
        applied, wanted = load_config(swarm.applied_config).notify, config.notify
        if edited := [name for name in applied | wanted if applied.get(name) != wanted.get(name)]:
            yield failure(_CHECK, f"an edit of [notify] is not applied: {listed(edited)}", APPLY)


def _of(swarm: SwarmDir, name: str, config: ReceiverConfig, backlog: Backlog) -> Iterator[Finding]:
    mend = f"mend it or its table, try `swarm-controller notify test {name}`, and {APPLY}"
    if config.command and not shutil.which(program := program_of(swarm, config.command)):
        yield failure(_CHECK, f"notify.{name} needs {program}, which cannot be run", mend)
    if config.apprise and apprise_sender.service_at(config.apprise) is None:
        yield failure(_CHECK, f"notify.{name}: {apprise_sender.UNKNOWN_URL}", mend)
    if backlog.failing_since:
        since = f"{backlog.failing_since.astimezone():%Y-%m-%d %H:%M}"
        text = f"notify.{name} has failed since {since}: {backlog.error}"
        yield failure(_CHECK, f"{text}; {len(backlog.waiting)} notification(s) wait", mend)
    if backlog.dropped:
        text = f"notify.{name} has missed {backlog.dropped} notification(s) for good"
        yield warning(_CHECK, text, "`swarm-controller status` shows the alerts that still hold")
