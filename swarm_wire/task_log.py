"""All that happens to tasks: `task.<author>.<task>`, in the stream `TASKS`.

The controller and the members of a project append to it, each under its own name, and all of them
read it. `task_board` makes the tasks' states of it, and ignores an entry that its author had no
right to make. A writer names the last sequence that it has read, and the broker refuses the entry
if there is a later one. So of two claims, only one is stored.
"""

import re
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, structs

from swarm_wire.agent_control import MAX_BUDGET_USD
from swarm_wire.codec import Payload, decode, encodable
from swarm_wire.names import PATTERN

__all__ = ["STREAM", "Entry", "Project", "Work", "subject"]

STREAM = "TASKS"
NEWS = "task-news"
"""Not stored. It says that there is more to read."""
DIRECT_GET = f"$JS.API.DIRECT.GET.{STREAM}"
SWARM = "_swarm"
"""Stands for a task in the subject of an entry that is about none."""

MAX_ENTRY_BYTES = 2**20
MAX_ENTRIES = 2**21
MAX_TITLE_CHARS = 200
MAX_BODY_CHARS = 32_768
MAX_REASON_CHARS = 500
MAX_DETAIL_CHARS = 16_384
MAX_AFTER = 100
MAX_WORK_CHUNKS = 128

ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,79}")

Commit = Annotated[str, Meta(pattern=r"\A[0-9a-f]{40}\Z")]
Token = Annotated[str, Meta(pattern=r"\A[0-9a-f]{0,32}\Z")]
Name = Annotated[str, Meta(pattern=rf"\A{PATTERN}\Z")]
_Dollars = Annotated[float, Meta(ge=0, le=MAX_BUDGET_USD)]
_Reason = Annotated[str, Meta(max_length=MAX_REASON_CHARS)]
_Detail = Annotated[str, Meta(max_length=MAX_DETAIL_CHARS)]


def subject(author: str, task: str = "*") -> str:
    return f"task.{author}.{task}"


class Project(Payload, frozen=True):
    """What its members need of its table in `swarm.toml`. Where its repository is, they do not."""

    branch: str
    workers: frozenset[str] = frozenset()
    reviewers: frozenset[str] = frozenset()
    leads: frozenset[str] = frozenset()
    approve: bool = False
    check: str = ""
    setup: str = ""
    check_seconds: float = 0
    allow_hosts: tuple[str, ...] = ()
    sandbox: bool = True
    needs_review: bool = False
    """Even if those who were named as reviewers have all left."""

    def has(self, agent: str) -> bool:
        return agent in self.workers or agent in self.reviewers or agent in self.leads


class Work(Payload, frozen=True):
    """One commit on top of `start`, as a git bundle in `task_work`."""

    start: Commit
    commit: Commit
    author: Name
    bundle: Annotated[str, Meta(pattern=r"\A[0-9a-f]{1,32}\Z")]
    chunks: Annotated[int, Meta(ge=1, le=MAX_WORK_CHUNKS)]


class Trouble(Payload, frozen=True):
    text: str
    mend: str
    stops: Literal["nothing", "landing", "work"] = "landing"


class _Entry(Payload, frozen=True, kw_only=True, tag=str.lower):
    nonce: Token = ""
    """By this a writer that heard no reply finds out whether its entry was stored."""
    claim: Token = ""
    """Chosen by whoever claims the task, and given in all that it then says. The operator's
    entries have none."""
    usd: _Dollars = 0
    """What that claim has cost so far."""


# About no one task


class Configured(_Entry, frozen=True):
    projects: dict[Name, Project]


class Troubled(_Entry, frozen=True):
    project: str
    trouble: Trouble | None = None


class Forgotten(_Entry, frozen=True):
    """Their entries are about to be deleted."""

    tasks: tuple[str, ...]


# By the operator, or by a lead


class Added(_Entry, frozen=True):
    project: str
    title: Annotated[str, Meta(min_length=1, max_length=MAX_TITLE_CHARS)]
    body: Annotated[str, Meta(max_length=MAX_BODY_CHARS)] = ""
    after: Annotated[tuple[str, ...], Meta(max_length=MAX_AFTER)] = ()
    budget_usd: _Dollars | None = None
    parent: str | None = None
    key: Annotated[str, Meta(max_length=100)] | None = None
    """A project has at most one task with it."""


# By a worker or a reviewer


class Claimed(_Entry, frozen=True):
    pass


class Spent(_Entry, frozen=True):
    """It counts even after the claim has ended."""


class Saved(_Entry, frozen=True):
    work: Work


class Released(_Entry, frozen=True):
    reason: _Reason
    setback: bool = False
    """Its agent has crashed, or met a fault that the task's files may have caused."""


class Committed(_Entry, frozen=True):
    work: Work
    summary: _Detail = ""


class Split(_Entry, frozen=True):
    summary: _Detail = ""


class Passed(_Entry, frozen=True):
    output: _Detail = ""
    excused: bool = False
    """The check has failed, but so it does without this work."""


# By either


class Approved(_Entry, frozen=True):
    notes: _Detail = ""


class Returned(_Entry, frozen=True):
    reason: _Reason
    detail: _Detail = ""


class Blocked(_Entry, frozen=True):
    reason: _Reason
    detail: _Detail = ""


# By the operator, whose key the lander has


class Delayed(_Entry, frozen=True):
    trouble: Trouble | None = None
    detail: _Detail = ""


class Pushing(_Entry, frozen=True):
    """Written first. Whoever finds that commit on the branch knows that the task has landed."""

    commit: Commit


class Landed(_Entry, frozen=True):
    commit: Commit
    output: _Detail = ""


class Retried(_Entry, frozen=True):
    note: _Detail = ""


class Budgeted(_Entry, frozen=True):
    budget_usd: _Dollars | None = None


class Cancelled(_Entry, frozen=True):
    pass


Entry: TypeAlias = (
    Configured | Troubled | Forgotten | Added | Claimed | Spent | Saved | Released | Committed
    | Split | Passed | Approved | Returned | Blocked | Delayed | Pushing | Landed | Retried
    | Budgeted | Cancelled
)  # fmt: skip


def decode_entry(data: bytes) -> Entry:
    entry: Entry = decode(data, Entry)  # type: ignore[arg-type]
    return entry


def fitted(entry: Entry) -> Entry:
    """With what a model or a program has said cut to its bound, so that the entry decodes."""
    bounds = dict.fromkeys(("detail", "summary", "output", "notes"), MAX_DETAIL_CHARS)
    texts = {
        name: _cut(encodable(getattr(entry, name)), most)
        for name, most in (bounds | {"reason": MAX_REASON_CHARS}).items()
        if hasattr(entry, name)
    }
    return structs.replace(entry, **texts)


def _cut(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    gap = f" [{len(text):,} characters, of which the middle is left out] "
    half = (most - len(gap)) // 2
    return text[:half] + gap + text[-half:]
