"""A policy as rules for Landlock, or for Seatbelt on macOS. They can allow, but not take back."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from hive_agent.sandbox.links import within
from hive_agent.sandbox.policy import Access, Policy

_DEVICES = ("null", "zero", "full", "random", "urandom")


def rules(policy: Policy, ports: Sequence[int]) -> dict[str, object]:
    """For `enter_landlock.py`."""
    hidden = [path for path, access in policy.entries.items() if access is Access.HIDDEN]
    read = [path for path, access in policy.entries.items() if access is Access.READ]
    write = [path for path, access in policy.entries.items() if access is Access.WRITE]
    return {
        "read": ["/proc", *(str(part) for path in read for part in _around(path, hidden))],
        "write": [*map(str, write), *(f"/dev/{name}" for name in _DEVICES)],
        "ports": list(ports),
    }


def _around(path: Path, hidden: Sequence[Path]) -> Iterator[Path]:
    """All of it but what is hidden."""
    if not (inside := [one for one in hidden if within(one, path)]):
        yield path
    elif path not in inside:
        with suppress(OSError), os.scandir(path) as entries:
            for entry in (one for one in entries if not one.is_symlink()):
                yield from _around(Path(entry.path), inside)
