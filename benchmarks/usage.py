"""What running processes take of the machine."""

import asyncio
import time
from asyncio.subprocess import Process
from pathlib import Path

import psutil


def memory_mib(process: Process) -> float:
    """Its resident set, with all of what it shares with others."""
    return float(psutil.Process(process.pid).memory_info().rss / 2**20)


def peak_memory_mib(process: Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


async def cpu_percent(seconds: float, *processes: Process) -> list[float]:
    """Of one core, for each process, over the next `seconds`."""
    before, started = list(map(_cpu_seconds, processes)), time.monotonic()
    await asyncio.sleep(seconds)
    lasted = time.monotonic() - started
    used = zip(map(_cpu_seconds, processes), before, strict=True)
    return [100 * (now - then) / lasted for now, then in used]


def _cpu_seconds(process: Process) -> float:
    # The usual count is in hundredths of a second, which is more than an idle agent uses.
    if threads := list(Path(f"/proc/{process.pid}/task").glob("*/schedstat")):
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9
    times = psutil.Process(process.pid).cpu_times()
    return float(times.user + times.system)
