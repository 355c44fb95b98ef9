"""How much memory this machine, or this container, has."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def memory_mb() -> int:
    size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):  # With no limit it says "max".
        size = min(size, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return size // 2**20
