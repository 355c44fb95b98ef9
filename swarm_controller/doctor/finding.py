"""What a check has to say."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

APPLY = "run `swarm-controller apply`"


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    """It works, but not as well as it should."""
    FAILURE = "failure"


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    text: str
    mend: str | None = None


def warning(check: str, text: str, mend: str) -> Finding:
    return Finding(check, Level.WARNING, text, mend)


def failure(check: str, text: str, mend: str) -> Finding:
    return Finding(check, Level.FAILURE, text, mend)


def checked(check: str, good: str, problems: Iterable[Finding]) -> list[Finding]:
    return list(problems) or [Finding(check, Level.OK, good)]
