"""`doctor`: looks for what is wrong with a swarm, says how to mend it, and changes nothing."""

import os
from collections.abc import AsyncIterator

from swarm_controller.doctor import alerts, broker, machine, mailboxes, readiness, receivers, swarm
from swarm_controller.doctor.finding import Finding, Level, checked, failure
from swarm_controller.store.access import Access
from swarm_controller.store.directory import DirectoryReader
from swarm_controller.views import status
from swarm_host.config.loading import load_config
from swarm_wire.agent_state import TurnState
from swarm_wire.errors import SwarmError


async def examine(access: Access) -> AsyncIterator[Finding]:
    path, config = access.swarm.config, None
    try:
        if path.exists():
            config = load_config(path)
            yield Finding("config", Level.OK, f"{path} has {len(config.agents)} agent(s)")
        else:
            text = f"there is no {path}, so members and harnesses are not checked"
            yield Finding("config", Level.WARNING, text, "run this where it is, or give --dir")
    except (SwarmError, OSError) as error:
        yield failure("config", str(error), "mend the file, then run `swarm-controller apply`")
    for finding in machine.findings(access, config):
        yield finding
    for finding in receivers.findings(access.swarm, config) if config else ():
        yield finding
    running = set[str]()
    try:
        async with access.connect() as link:
            async for finding in broker.findings(access, link, config):
                yield finding
            async for finding in swarm.findings(link, config):
                yield finding
            reader = DirectoryReader(link)
            statuses = await status.read(link, reader, list((await reader.directory()).agents))
            running = {s.header.agent for s in statuses if s.header.turn_state != TurnState.OFFLINE}
            stuck = await mailboxes.findings(link, statuses)
            for finding in checked("mailboxes", "no mailbox is stuck", stuck):
                yield finding
            for finding in checked("alerts", "no agent has one", alerts.findings(statuses)):
                yield finding
    except SwarmError as error:
        yield failure(
            "broker", error.problem, error.mend or "see the broker's log, and run this again"
        )
    if config:
        room = *readiness.sandbox(config), *readiness.memory(config)
        for finding in (*room, *readiness.logins(config, os.environ, running)):
            yield finding
