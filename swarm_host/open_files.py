"""The limit on open files, whose usual value of 1,024 is too low for a large swarm."""

import logging
import resource
import sys
from contextlib import suppress

_log = logging.getLogger(__name__)

_SPARE = 64


def make_room(agents: int, *, least: int, most: int) -> str | None:
    """Raises this process's limit towards `most` files for each agent. If it cannot have even
    `least`, it returns why, and the mend. Between the two it logs a warning.

    It goes no higher than that, since children inherit it, and some try every possible file.
    """
    needed, wanted = (_SPARE + agents * each for each in (least, most))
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
