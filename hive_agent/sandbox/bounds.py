"""Keeps the processes of one sandbox within its bounds on memory and on their number.

A cgroup would be exact, but few users may make one. So a launch calls this often.
"""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

_MAX_SIGNALLED = 64
_MEMORY = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", re.MULTILINE)
_OWN_SHARE = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s*(\d+)", re.MULTILINE)


def parent_of(pid: int) -> int | None:
    fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return int(fields[1]) if fields else None


def enforce(root: int, memory_mb: int, processes: int) -> str | None:
    """Returns what it has done, if anything. `root` adopts the sandbox's orphans."""
    tree = _descendants(root, processes + 1)
    if len(tree) > processes:
        end(root)
        return f"The sandbox was ended, since it had more than `max_processes` ({processes})."
    # This count is quick, but it has a page that processes share once for each of them.
    if sum(_kib(pid, "status", _MEMORY) for pid in tree) <= memory_mb * 1024:
        return None
    shares = {pid: _kib(pid, "smaps_rollup", _OWN_SHARE) for pid in tree}
    if sum(shares.values()) <= memory_mb * 1024:
        return None
    largest = max(tree, key=shares.__getitem__)
    name = _read(f"/proc/{largest}/comm").decode(errors="replace").strip()
    _kill(largest)
    return f"The sandbox passed `max_memory_mb` ({memory_mb}), so it killed {name}."


def end(root: int) -> None:
    """Its first child is the program, with which all the others end."""
    for pid in _descendants(root, 1)[:1]:
        _kill(pid)


def signal_all(root: int, number: int) -> None:
    for pid in _descendants(root, _MAX_SIGNALLED):
        with suppress(OSError):
            os.kill(pid, number)


def _descendants(root: int, most: int) -> list[int]:
    """The oldest first."""
    found = [root]
    for pid in found:
        with suppress(OSError):
            for thread in Path(f"/proc/{pid}/task").iterdir():
                found += map(int, _read(f"{thread}/children").split())
        if len(found) > most:
            break
    return found[1:]


def _kib(pid: int, file: str, fields: re.Pattern[bytes]) -> int:
    return sum(map(int, fields.findall(_read(f"/proc/{pid}/{file}"))))


def _read(path: str) -> bytes:
    with suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return file.read()
    return b""


def _kill(pid: int) -> None:
    with suppress(OSError):
        os.kill(pid, signal.SIGKILL)
