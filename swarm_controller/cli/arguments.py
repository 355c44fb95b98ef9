"""Arguments that several commands take, and their shell completion."""

import math
import re
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, BinaryIO

import typer

from swarm_host.layout import SwarmDir
from swarm_wire.agent_control import DEFAULT_BODY_BYTES
from swarm_wire.agent_mail import MAX_MESSAGE_BYTES
from swarm_wire.errors import InvalidInput, SwarmError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_SPAN = r"(\d{1,7}(?:\.\d+)?)([smhdw])"


def _names_and_tags(context: typer.Context) -> tuple[list[str], list[str]]:
    """From `swarm.toml`, so that Tab never waits for a broker."""
    from swarm_host.config.loading import load_config

    given = context.params.get("swarm_dir") or context.find_root().params.get("swarm_dir")
    with suppress(SwarmError, OSError):
        agents = load_config(SwarmDir.find(given).config).agents
        return sorted(agents), sorted({tag for agent in agents.values() for tag in agent.tags})
    return [], []


def _complete_agent(context: typer.Context) -> list[str]:
    return _names_and_tags(context)[0]


def _complete_agents(context: typer.Context, incomplete: str) -> list[str]:
    names, tags = _names_and_tags(context)
    done = incomplete[: incomplete.rfind(",") + 1]
    return [done + term for term in (*names, *(f"@{tag}" for tag in ("all", *tags)))]


def comma_list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def text_or_stdin(text: str) -> str:
    if text != "-":
        return text
    if sys.__stdin__ is None:
        raise InvalidInput("standard input is closed", "give the text in place of -")
    return text_in(sys.stdin.buffer)


def text_in(file: BinaryIO) -> str:
    raw = file.read(MAX_MESSAGE_BYTES + 1)
    if len(raw) > MAX_MESSAGE_BYTES:
        raise SwarmError("the message is larger than 1 MiB", "send it in parts")
    # A long log has stray bytes, which show as escapes. Anything else that is not text is refused.
    is_a_log = len(raw) > DEFAULT_BODY_BYTES and b"\0" not in raw
    return raw.decode("utf-8-sig", errors="backslashreplace" if is_a_log else "surrogateescape")


def duration(text: str) -> timedelta | None:
    """Such as 90s, 1.5h or 2h30m."""
    text = text.lower().replace(" ", "")
    if len(text) > 40 or not re.fullmatch(f"({_SPAN})+", text):
        return None
    spans = re.findall(_SPAN, text)
    return timedelta(seconds=sum(float(count) * _SECONDS[unit] for count, unit in spans))


def parse_since(since: str) -> timedelta:
    if (age := duration(since)) is not None:
        return age
    with suppress(ValueError, OverflowError):
        return datetime.now(UTC) - datetime.fromisoformat(since.strip()).astimezone()
    raise InvalidInput(f"--since takes an age like 10m or a time like 2026-12-24T18:00: {since!r}")


def parse_dollars(text: str) -> float | None:
    if text.strip().lower() in ("none", "off"):
        return None
    # No comma: 1,000 is a thousand in one country and one in another.
    if match := re.fullmatch(r"\$? ?([0-9]+\.?[0-9]*|\.[0-9]+) ?(usd)?", text.strip().lower()):
        return float(match[1])
    raise InvalidInput(f"{text[:80]!r} is no amount", "give dollars, like 20 or 2.50, or none")


def _timeout(seconds: float | None) -> float | None:
    if seconds is not None and math.isnan(seconds):
        raise typer.BadParameter("nan is not a number of seconds")
    return seconds


DASHES_ARE_VALUES = {"ignore_unknown_options": True}
"""So that `set-model iris -x` is told what a model looks like, not that there is no such option."""

_AGENTS = typer.Argument(autocompletion=_complete_agents, help="iris, iris,atlas, @tag or @all")

Agent = Annotated[str, typer.Argument(autocompletion=_complete_agent)]
Agents = Annotated[str, _AGENTS]
SomeAgents = Annotated[str | None, _AGENTS]
Follow = Annotated[bool, typer.Option("--follow", "-f", help="Go on until Ctrl-C.")]
Since = Annotated[
    str, typer.Option(help="How far back (90s, 10m, 2h, 7d), or from when (2026-12-24T18:00).")
]
Timeout = Annotated[
    float | None,
    typer.Option(min=0, callback=_timeout, metavar="SECONDS", help="Wait, but only this long."),
]
