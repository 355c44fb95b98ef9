"""An agent's alerts and questions, in the one form that notifications are made from."""

import hashlib
import re
from collections.abc import Iterator

import msgspec

from swarm_controller.views.questions import OpenQuestion
from swarm_controller.views.status import AgentStatus
from swarm_host.config.receivers import Kind
from swarm_wire.agent_progress import MAX_QUESTION_CHARS, QuestionKind
from swarm_wire.alerts import MAX_ALERTS, MAX_TEXT_CHARS, AlertCode

_CODES = frozenset(AlertCode)
_WORD = re.compile(r"[\w-]+")
_LOOKS_LIKE_AN_ID = re.compile(r"\d|^(req|msg|toolu)_|^[a-f-]{8,}$")


class Condition(msgspec.Struct, frozen=True, omit_defaults=True):
    """Something that holds now, and that a person should know of."""

    kind: str
    agent: str
    """Empty if it is about the whole swarm."""
    cause: str
    """Equal for those that one notification can tell of."""
    text: str
    mend: str
    question_id: str = ""
    count: int = 0
    """Of dead letters or lost mail. One more is news."""
    doubtful: bool = False
    """A restart would look the same. So it is no news yet, but nor has it ended."""

    @property
    def key(self) -> str:
        return f"{self.agent} {self.question_id or self.cause}"


def of_alerts(status: AgentStatus) -> Iterator[Condition]:
    agent, header = status.header.agent, status.header
    counts: dict[str, int] = {
        AlertCode.DEAD_LETTERS: status.dead_letters,
        AlertCode.MAIL_LOST: status.mail_lost,
    }
    # An agent writes its own header, and may keep to no bound.
    beyond_the_bound = set(header.alerts[MAX_ALERTS:]) - set(header.alerts[:MAX_ALERTS])
    for alert in (one for one in status.alerts if one not in beyond_the_bound):
        kind = str(alert.code if alert.code in _CODES else Kind.ALERT)
        text, mend = _cut(alert.text, 2 * MAX_TEXT_CHARS), _cut(alert.mend, MAX_TEXT_CHARS)
        # The text of this one also says whether mail waits, which is no other cause.
        why = _cut(header.reason or "", MAX_TEXT_CHARS) if kind == AlertCode.OFFLINE else text
        yield Condition(kind, agent, cause_of(why, agent), text, mend, count=counts.get(kind, 0))


def of_question(asked: OpenQuestion) -> Condition:
    question = asked.question
    is_question = question.kind == QuestionKind.QUESTION
    kind = str(Kind.QUESTION if is_question else Kind.PERMISSION)
    text = _cut(question.text, MAX_QUESTION_CHARS)
    if is_question and question.options:
        text += f"\nanswers: {_cut(' / '.join(question.options), MAX_QUESTION_CHARS)}"
    if question.guest:
        text = f"(working for a guest) {text}"
    # The operator may paste this into a shell, and the agent chose the id.
    question_id = question.id if re.fullmatch(r"[a-z0-9:-]{1,128}", question.id) else "ID"
    if is_question:
        mend = f"`swarm-controller answer {question_id} TEXT`"
    else:
        others = "`always` or `no`" if question.grants else "`no`"
        mend = f"`swarm-controller answer {question_id} yes`, or {others}"
    return Condition(kind, asked.agent, _digest(text), text, mend, _digest(question.id))


def cause_of(text: str, agent: str) -> str:
    """The same for texts that differ only in ids, numbers and the agent's own name."""

    def blanked(word: re.Match[str]) -> str:
        return "#" if word[0] == agent or _LOOKS_LIKE_AN_ID.search(word[0]) else word[0]

    return _digest(re.sub(r"#(\W*#)+", "#", _WORD.sub(blanked, text)))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]} [and {len(text) - most} more characters]"
