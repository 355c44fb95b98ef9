"""What must follow an agent to another hive: `agent-progress.<agent>`, in `AGENT_PROGRESS`.

The agent writes, by compare-and-swap, and the stream keeps the last; the controller does only for
`restore` and `remove-agent`. With none, the agent has spent nothing, fired nothing and asked
nothing.
"""

from collections.abc import Container, Iterable
from datetime import UTC, date, datetime, tzinfo
from enum import StrEnum
from typing import TypeAlias, TypeVar

import msgspec

from swarm_wire import jetstream
from swarm_wire.codec import Moment, Payload, encode
from swarm_wire.pace import Pace, with_charge
from swarm_wire.periods import day_of, midnight

__all__ = ["STREAM", "Progress", "Question", "QuestionKind", "direct_get_subject", "subject"]

STREAM = "AGENT_PROGRESS"
MAX_BYTES = 2 * 2**20
KEPT_DAYS = 62
MAX_MODELS_A_DAY = 32
SHARED_DAYS = 3
MAX_SHARES_A_DAY = 64
KEPT_HOURS = 25
"""The hour that is running, and a whole day before it."""
MAX_RUNS_AN_HOUR = 16
MAX_QUESTIONS = 16
MAX_QUESTION_CHARS = 8000
"""Of a question to the operator. An ask between agents has its own, in `agent_mail`."""
MAX_ANSWER_CHARS = 4000
YES, ALWAYS, NO = "yes", "always", "no"
"""A permission is granted by the one word. Any other answer is a refusal."""

_OTHERS = "other"

ByModel: TypeAlias = dict[str, float]
K = TypeVar("K", bound=date)
T = TypeVar("T")


def subject(agent: str) -> str:
    return f"agent-progress.{agent}"


def direct_get_subject(agent: str) -> str:
    return jetstream.direct_get_subject(STREAM, subject(agent))


def hour_of(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(minute=0, second=0, microsecond=0)


class QuestionKind(StrEnum):
    QUESTION = "question"
    PERMISSION = "permission"
    HOST = "host"
    """No turn waits for its answer."""


class Question(Payload, frozen=True):
    id: str
    """`<agent>:<random>`."""
    kind: str
    """A `QuestionKind`, or a value from a newer agent."""
    text: str
    asked_at: Moment
    deadline: Moment
    options: tuple[str, ...] = ()
    subagent: str | None = None
    guest: bool = False
    """Whether the turn that asks is a guest's."""
    message_id: str | None = None
    """The mail that the turn is for. Only a turn for the same mail can take the answer."""
    grants: tuple[str, ...] = ()
    """The hosts or the permission rules that the answer `always` would allow for good."""


class Progress(Payload, frozen=True):
    spend: dict[date, ByModel] = msgspec.field(default_factory=dict)
    """US dollars, by day and model. The days are those of the swarm's time zone at the time."""
    marks: dict[str, Moment] = msgspec.field(default_factory=dict)
    """For each schedule, the time up to which its firings have been handled."""
    questions: tuple[Question, ...] = ()
    shares: dict[date, dict[str, ByModel]] = msgspec.field(default_factory=dict)
    """For the latest days, how much of `spend` each run of the agent has added."""
    successor: str | None = None
    """Chosen by `remove-agent`: what a journal holds under another is of an earlier agent."""
    hours: dict[Moment, dict[str, float]] = msgspec.field(default_factory=dict)
    """The latest of `spend` once more, by hour and run. An older agent leaves it out."""
    earlier_usd: float = 0
    """Of the days that `spend` no longer has."""
    call_usd: float = 0
    """What its last call has cost."""
    pace: Pace | None = None
    wants: dict[str, int] = msgspec.field(default_factory=dict)
    """By pool, the serial of an allowance that it has work for and has used up."""

    @property
    def total_usd(self) -> float:
        """Since it was added. It never falls."""
        return round(self.earlier_usd + _total(self.spend), 9)

    def spent_today(self, now: datetime, zone: tzinfo) -> float:
        """The hours count too, so that a change of the zone does not wipe out today's spend."""
        began = midnight(today := day_of(now, zone), zone)
        by_hour = (sum(runs.values()) for hour, runs in self.hours.items() if began <= hour <= now)
        return max(self.spent_on(today), round(sum(by_hour), 9))

    def spent_on(self, day: date) -> float:
        return round(sum(self.spend.get(day, {}).values()), 9)


def with_spend(
    progress: Progress, at: datetime, model: str, usd: float, run: str, zone: tzinfo = UTC
) -> Progress:
    """`run` is a name that only the spending process uses."""
    day, hour = day_of(at, zone), hour_of(at)
    models, shares = progress.spend.get(day, {}), progress.shares.get(day, {})
    model = model[:256] if model in models or len(models) < MAX_MODELS_A_DAY else _OTHERS
    if run in shares or len(shares) < MAX_SHARES_A_DAY:
        shares = shares | {run: _sum([shares.get(run, {}), {model: usd}])}
    runs = progress.hours.get(hour, {})
    run = run if run in runs or len(runs) < MAX_RUNS_AN_HOUR else _OTHERS
    spend = progress.spend | {day: _sum([models, {model: usd}])}
    return msgspec.structs.replace(
        progress,
        spend=(kept := _latest(KEPT_DAYS, spend)),
        earlier_usd=round(progress.earlier_usd + _total(spend, but_for=kept), 9),
        call_usd=round(usd, 9),
        pace=with_charge(progress.pace, at, usd),
        shares=_latest(SHARED_DAYS, progress.shares | {day: shares}),
        hours=_latest(KEPT_HOURS, progress.hours | {hour: _sum([runs, {run: usd}])}),
    )


def merge(ours: Progress, theirs: Progress) -> Progress:
    """Counts once what both know of, and adds what each has spent apart. The rest is ours."""
    spend, shares = {}, {}
    for day in ours.spend.keys() | theirs.spend.keys():
        totals = [one.spend.get(day, {}) for one in (ours, theirs)]
        by_run = [one.shares.get(day, {}) for one in (ours, theirs)]
        runs = sorted(by_run[0].keys() | by_run[1].keys())
        if both := {run: _most(one.get(run, {}) for one in by_run) for run in runs}:
            shares[day] = both
        # What no share accounts for on one side may be in the other's shares, so the less counts.
        own, other = _unshared(ours, day), _unshared(theirs, day)
        common = {model: min(usd, other[model]) for model, usd in own.items() if model in other}
        spend[day] = _most([*totals, _sum([common, *both.values()])])
    hours = {
        hour: _most(one.hours.get(hour, {}) for one in (ours, theirs))
        for hour in ours.hours.keys() | theirs.hours.keys()
    }
    later = {name: max(at, ours.marks.get(name, at)) for name, at in theirs.marks.items()}
    kept = _latest(KEPT_DAYS, spend)
    earlier = max(one.earlier_usd + _total(one.spend, but_for=kept) for one in (ours, theirs))
    last = max(ours, theirs, key=lambda one: (one.total_usd, one.call_usd, encode(one.pace)))
    return msgspec.structs.replace(
        ours,
        spend=kept,
        earlier_usd=round(earlier, 9),
        call_usd=last.call_usd,
        pace=last.pace,
        shares=_latest(SHARED_DAYS, shares),
        marks=ours.marks | later,
        hours=_latest(KEPT_HOURS, hours),
    )


def _total(spend: dict[date, ByModel], but_for: Container[date] = ()) -> float:
    return sum(sum(models.values()) for day, models in spend.items() if day not in but_for)


def _unshared(progress: Progress, day: date) -> ByModel:
    shared = _sum(progress.shares.get(day, {}).values())
    return {model: usd - shared.get(model, 0) for model, usd in progress.spend.get(day, {}).items()}


def _sum(amounts: Iterable[ByModel]) -> ByModel:
    total: ByModel = {}
    for one in amounts:
        total |= {model: round(total.get(model, 0) + usd, 9) for model, usd in one.items()}
    return total


def _most(amounts: Iterable[ByModel]) -> ByModel:
    most: ByModel = {}
    for one in amounts:
        most |= {model: max(most.get(model, 0), usd) for model, usd in one.items()}
    return most


def _latest(count: int, by_time: dict[K, T]) -> dict[K, T]:
    return {time: by_time[time] for time in sorted(by_time)[-count:]}
