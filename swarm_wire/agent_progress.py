"""What must follow an agent to another hive: `agent-progress.<agent>`, in `AGENT_PROGRESS`.

Only that agent writes, by compare-and-swap, and the stream keeps the last. With none, the agent has
spent nothing, fired nothing and asked nothing.
"""

from datetime import UTC, date, datetime
from enum import StrEnum

import msgspec

from swarm_wire import jetstream
from swarm_wire.codec import Moment, Payload

__all__ = ["STREAM", "Progress", "Question", "QuestionKind", "direct_get_subject", "subject"]

STREAM = "AGENT_PROGRESS"
MAX_BYTES = 2 * 2**20
KEPT_DAYS = 62
MAX_MODELS_A_DAY = 32
MAX_QUESTIONS = 16
MAX_QUESTION_CHARS = 8000
"""Of a question to the operator. An ask between agents has its own, in `agent_mail`."""
MAX_ANSWER_CHARS = 4000
YES, NO = "yes", "no"
"""A permission is granted by the one word. Any other answer is a refusal."""

_OTHER_MODELS = "other"


def subject(agent: str) -> str:
    return f"agent-progress.{agent}"


def direct_get_subject(agent: str) -> str:
    return jetstream.direct_get_subject(STREAM, subject(agent))


def day_of(moment: datetime) -> date:
    """By UTC, so that a budget's day is the same on every hive."""
    return moment.astimezone(UTC).date()


class QuestionKind(StrEnum):
    QUESTION = "question"
    PERMISSION = "permission"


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


class Progress(Payload, frozen=True):
    spend: dict[date, dict[str, float]] = msgspec.field(default_factory=dict)
    """US dollars, by day and model."""
    marks: dict[str, Moment] = msgspec.field(default_factory=dict)
    """For each schedule, the time up to which its firings have been handled."""
    questions: tuple[Question, ...] = ()

    def spent_on(self, day: date) -> float:
        return round(sum(self.spend.get(day, {}).values()), 9)


def with_spend(progress: Progress, day: date, model: str, usd: float) -> Progress:
    models = progress.spend.get(day, {})
    model = model[:256] if model in models or len(models) < MAX_MODELS_A_DAY else _OTHER_MODELS
    models = models | {model: round(models.get(model, 0) + usd, 9)}
    return msgspec.structs.replace(progress, spend=_latest_days(progress.spend | {day: models}))


def merge(ours: Progress, theirs: Progress) -> Progress:
    """Spend and marks only ever grow, so the greater of each is right. The questions are ours."""
    spend = {day: dict(models) for day, models in ours.spend.items()}
    for day, models in theirs.spend.items():
        known = spend.setdefault(day, {})
        known |= {model: max(usd, known.get(model, 0)) for model, usd in models.items()}
    later = {name: max(at, ours.marks.get(name, at)) for name, at in theirs.marks.items()}
    return msgspec.structs.replace(ours, spend=_latest_days(spend), marks=ours.marks | later)


def _latest_days(spend: dict[date, dict[str, float]]) -> dict[date, dict[str, float]]:
    return {day: spend[day] for day in sorted(spend)[-KEPT_DAYS:]}
