"""The limit on open files, whose usual value of 1,024 is too low for a large swarm."""

import logging
import resource
import sys
from contextlib import suppress
from typing import NamedTuple

_log = logging.getLogger(__name__)

_SPARE = 64


class Files(NamedTuple):
    """For each agent."""

    least: int
    most: int


OF_AN_AGENT = Files(7, 20)
"""Two locks, the journal's three files and a connection; then the pipes of its harnesses."""
OF_THE_BROKER = Files(3, 6)
"""A connection, a mailbox and a stream of answers."""


def room_for(files: Files) -> int:
    """How many agents can have the most in one process."""
    return (_as_number(resource.getrlimit(resource.RLIMIT_NOFILE)[1]) - _SPARE) // files.most


def make_room(agents: int, files: Files) -> str | None:
    """Raises this process's limit towards the most for each agent. If it cannot have even the
    least, it returns why, and the mend. Between the two it logs a warning.

    It goes no higher than that, since children inherit it, and some try every possible file.
    """
    needed, wanted = (_SPARE + agents * each for each in files)
    soft, hard = map(_as_number, limits := resource.getrlimit(resource.RLIMIT_NOFILE))
    for tried in (min(wanted, hard), needed):
        if soft < tried <= hard:
            with suppress(ValueError, OSError):  # macOS has a further limit that it does not tell.
                resource.setrlimit(resource.RLIMIT_NOFILE, (tried, limits[1]))
                soft = tried
    mend = (
        f"raise it to {wanted} with `ulimit -n` as root, LimitNOFILE= in a systemd unit, "
        "or Docker's --ulimit"
    )
    if soft < needed:
        return f"{agents} agent(s) need {needed} open files, and the limit is {soft}; {mend}"
    if soft < wanted:
        _log.warning("a limit of %d open files may not do once all agents are busy; %s", soft, mend)
    return None


def _as_number(limit: int) -> int:
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit
