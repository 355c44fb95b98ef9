"""Says why an agent has stopped, to whoever reads its log or its header."""

import logging
import os
import sqlite3

import anyio

from hive_agent.core.spec import Spec
from hive_agent.state.alerts import fit
from swarm_host.backoff import backoff
from swarm_host.locks import locked
from swarm_wire import __version__, agent_state
from swarm_wire.agent_state import Header, TurnState
from swarm_wire.client.directory import DirectoryReader
from swarm_wire.client.link import agent_link
from swarm_wire.codec import encode
from swarm_wire.errors import BrokerAway, SwarmError

_log = logging.getLogger(__name__)

_FORESEEN = (SwarmError, sqlite3.Error, OSError)
"""Any other error is a fault of ours, and its traceback is worth having."""


def first_cause(error: BaseException) -> BaseException:
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def explain(error: BaseException, spec: Spec) -> str:
    mend = "mend that on its hive, and start it again"
    match cause := first_cause(error):
        case SwarmError():
            return str(cause)
        case sqlite3.Error():
            return f"its journal failed: {cause}, in {spec.state_dir / 'journal.sqlite'}; {mend}"
        case OSError(filename=str(path)):
            return f"cannot use {path}: {cause.strerror}; {mend}"
    return f"it failed with {type(cause).__name__}: {cause}; its files are in {spec.state_dir}"


def report(error: Exception, spec: Spec) -> str:
    """As `explain`, and logs any traceback that is worth having."""
    if not isinstance(first_cause(error), _FORESEEN):
        _log.error("%s met an unexpected error", spec.name, exc_info=error)
    return explain(error, spec)


async def show_offline(spec: Spec, why: str) -> bool:
    """False if the broker is away. With a bad key, or if another runs it, it says nothing."""
    try:
        await _publish(spec, fit(why))
    except BrokerAway:
        return False
    except (SwarmError, OSError):
        pass
    return True


async def show_offline_patiently(spec: Spec, why: str) -> None:
    failures = 0
    while not await show_offline(spec, why):
        failures += 1
        await anyio.sleep(backoff(failures, first=0.25, most=10))


async def _publish(spec: Spec, why: str) -> None:
    link = agent_link(spec.name, spec.dialer())
    with locked(spec.key_file, "it is running"):
        await link.connect()
        try:
            last = (await DirectoryReader(link).last_header(spec.name)).header
            if (last.turn_state, last.reason, last.pid) == (TurnState.OFFLINE, why, os.getpid()):
                return  # It said so as it stopped, in a header that tells more.
            header = Header(
                spec.name,
                TurnState.OFFLINE,
                reason=why,
                since=link.now(),
                hive=spec.hive,
                version=__version__,
                harness=spec.kind.name,
            )
            await link.publish(agent_state.subject(spec.name), encode(header))
        finally:
            await link.close()
