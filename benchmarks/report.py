"""Figures as a table or as JSON, with the machine that they were taken on."""

import os
import platform
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from benchmarks.figures import Figure
from swarm_controller.cli.tables import table

_HEADING = ("MEASURE", "HIVE SWARM", "AGAINST", "THEIRS", "RATIO", "TARGET", "MET")
_LIBRARIES = ("nats-py", "claude-agent-sdk", "synadia-ai-agents", "autogen-ext")


def machine(server_version: str) -> dict[str, object]:
    facts: dict[str, object] = {
        "cpu": _cpu(),
        "cores": os.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "fsync_ms": round(_fsync_seconds() * 1000, 2),
        "system": platform.system(),
        "python": platform.python_version(),
        "nats-server": server_version,
    }
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            facts[library] = metadata.version(library)
    return facts


def as_json(figures: list[Figure], facts: dict[str, object], *, quick: bool) -> dict[str, Any]:
    rows = [
        asdict(one) | {"median": median(one.rounds), "ratio": one.ratio, "met": one.met}
        for one in figures
    ]
    return {"machine": facts, "quick": quick, "figures": rows}


def as_lines(figures: list[Figure], facts: dict[str, object], *, quick: bool) -> list[str]:
    return [
        *table(_HEADING, list(map(_row, figures))),
        "",
        "Each figure is the median of its rounds, with the lowest and the highest in brackets.",
        *(["This was a quick run: its figures are rough, and its swarms small."] if quick else []),
        ", ".join(f"{name} {value}" for name, value in facts.items()),
    ]


def _row(figure: Figure) -> tuple[str, ...]:
    bounds = ((">=", figure.at_least), ("<=", figure.at_most))
    return (
        f"{figure.name} ({figure.unit})",
        _spread(figure.rounds),
        figure.against or "",
        _spread(figure.their_rounds or []),
        _spread(figure.ratios),
        "".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None),
        {True: "yes", False: "NO", None: ""}[figure.met],
    )


def _spread(rounds: list[float]) -> str:
    if not rounds:
        return ""
    middle, low, high = map(_digits, (median(rounds), min(rounds), max(rounds)))
    return f"{middle} ({low}-{high})" if len(rounds) > 1 else middle


def _digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _cpu() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


def _fsync_seconds() -> float:
    """Of a small append, where the swarms will be. On a tmpfs it is next to nothing."""
    took = []
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(50):
            file.write(bytes(1024))
            started = time.perf_counter()
            os.fsync(file.fileno())
            took.append(time.perf_counter() - started)
    return median(took)
