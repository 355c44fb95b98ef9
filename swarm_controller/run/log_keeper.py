"""Copies standard input to a log of bounded size: `log_keeper.py PATH`.

It is a process of its own, so that it also keeps what agents write and the last words of an `up`
that has crashed. It runs as a script with no site-packages, and ends when they all have.
"""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

MAX_BYTES = 5 * 2**20
"""Of the log, and of the one before it."""

_MAX_LINE_BYTES = 2**16


def _append(path: Path, line: bytes) -> None:
    """Opens it anew each time, so that a person may delete or move it."""
    if path.exists() and path.stat().st_size + len(line) > MAX_BYTES:
        path.replace(f"{path}.1")
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as log:
        log.write(line)


def _main(path: Path) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # At a shutdown, `up` has more to say.
    while line := sys.stdin.buffer.readline(_MAX_LINE_BYTES):
        with suppress(OSError):  # A full disk must not stop the writers.
            _append(path, line)


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
