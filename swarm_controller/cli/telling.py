"""Tells an agent's events as a conversation."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from swarm_controller.cli.tables import local_time
from swarm_host.terminal import one_line
from swarm_wire.agent_events import Event, EventType
from swarm_wire.agent_mail import Mode
from swarm_wire.agent_progress import Question, QuestionKind
from swarm_wire.money import dollars
from swarm_wire.names import OPERATOR

_FOLD_LINES = 6
_FOLD_CHARS = 600
"""Of each end of a tool's call or result."""
_ENDINGS = {
    "halted": "cut short by a pause or the budget",
    "stopped": "cut short as it was stopped",
    "outage": "met an outage",
    "overflow": "no longer fitted the model",
    "turn_limit": "met its limit",
    "unknown_stop": "stopped for an unknown reason",
}
_SENTENCES = {
    EventType.REFUSED: "mail to {e.to} was refused ({e.code})",
    EventType.DEAD: "mail from {e.sender} became a dead letter",
    EventType.DROPPED: "mail from {e.sender} was dropped ({e.code})",
    EventType.SUBAGENT_STARTED: "started on {e.model}",
    EventType.SUBAGENT_ENDED: "{e.code}",
    EventType.QUESTION_CLOSED: "its question was {e.code}",
    EventType.CONVERSATION_RESET: "started a fresh conversation",
}


@dataclass
class Teller:
    """Every line of a text is indented, so that none can pass for a line of ours."""

    agent: str
    fold: bool
    _open_calls: dict[tuple[str, str | None], str] = field(default_factory=dict)
    _last_call: str | None = None

    def tell(self, event: Event) -> str:
        """Empty if it is nothing that a reader needs."""
        return "\n".join(self._lines(event))

    def _lines(self, event: Event) -> Iterator[str]:
        who = self._speaker(event)
        match event.event:
            case EventType.TURN_STARTED:
                yield from self._cut_off(who, event)
                if event.mode:
                    yield from _said(event, f"(you attach to {who})")
            case EventType.HANDLED | EventType.REPORTED:
                pass  # The turn's end says as much.
            case EventType.TAKEN:
                yield from self._taken(who, event)
            case EventType.ACCEPTED:
                yield from _said(event, f"{who} to {event.to}{_marks(event)}:")
            case EventType.SAID:
                yield from _said(event, f"{who}:")
            case EventType.TOOL_CALL:
                yield from self._call(who, event)
            case EventType.TOOL_RESULT:
                yield from self._result(who, event)
            case EventType.TURN_ENDED:
                yield from self._ending(who, event)
            case EventType.QUESTION_ASKED if event.mode == QuestionKind.QUESTION:
                yield from _said(event, f"{who} asks you:")
            case EventType.QUESTION_ASKED:
                yield from _said(event, f"{who} asks permission:", _permission(event.text or ""))
            case other:
                known = _SENTENCES.get(other, "{kind}")  # type: ignore[call-overload]
                sentence = known.format(e=event, kind=other.replace("_", " "))
                text = "" if other == EventType.SUBAGENT_STARTED else None
                yield from _said(event, f"({who}: {sentence})", text)

    def _speaker(self, event: Event) -> str:
        party = event.to if event.event == EventType.TAKEN else None
        party = event.sender if event.event == EventType.ACCEPTED else party
        return event.subagent or party or self.agent

    def _taken(self, who: str, event: Event) -> Iterator[str]:
        if event.notice:
            yield from _said(event, f"the runtime to {who}{_marks(event)}:", event.notice)
        if event.text:
            sender = (
                "a guest" if event.guest else "you" if event.sender == OPERATOR else event.sender
            )
            yield from _said(event, f"{sender} to {who}{_marks(event)}:")

    def _call(self, who: str, event: Event) -> Iterator[str]:
        tool = (event.tool or "").removeprefix("mcp__swarm__")
        self._open_calls[who, event.call], self._last_call = tool, event.call
        why = f" ({event.reason})" if event.reason else ""
        yield from _said(event, f"{who} calls {tool}{why}", self._folded(_spelt(event.text or "")))

    def _result(self, who: str, event: Event) -> Iterator[str]:
        tool = self._open_calls.pop((who, event.call), "a tool")
        if event.code or event.call != self._last_call:
            yield one_line(f"  {tool} {'failed' if event.code else 'gave'}:")
        yield from _indented(self._folded(event.text or "(no output)"), event, "    | ")

    def _ending(self, who: str, event: Event) -> Iterator[str]:
        yield from self._cut_off(who, event)
        how = _ENDINGS.get(event.code or "", event.code)
        cost = f" ({dollars(event.usd)})" if event.usd else ""
        if event.mode:
            yield from _said(event, f"(you leave {who}){cost}")
        elif event.code == "answered":
            yield from _said(event, f"{who} answers{cost}:")
        else:
            yield from _said(event, f"({who}: its turn ended: {how}){cost}")

    def _cut_off(self, who: str, event: Event) -> Iterator[str]:
        for key in [key for key in self._open_calls if key[0] == who]:
            tool = self._open_calls.pop(key)
            yield from _said(event, f"({who}: its call of {tool} was cut off)", "")

    def _folded(self, text: str) -> str:
        lines = text.split("\n")
        start = "\n".join(lines[:_FOLD_LINES])[:_FOLD_CHARS]
        end = "\n".join(lines[-_FOLD_LINES:])[-_FOLD_CHARS:]
        if not self.fold or (folded := len(text) - len(start) - len(end)) < _FOLD_CHARS // 2:
            return text
        return f"{start}\n[{folded:,} characters are folded; `transcript --whole` has them]\n{end}"


def asking(agent: str, question: Question, *, with_id: bool = False) -> list[str]:
    """The text is whole, and set off so that none of it can pass for a line of ours."""
    who = (question.subagent or agent) + (", working for a guest," if question.guest else "")
    what = "asks" if question.kind == QuestionKind.QUESTION else "asks permission"
    text = question.text if what == "asks" else _permission(question.text)
    options = [f"  answers: {' / '.join(question.options)}"] if question.options else []
    return [
        f"{question.id}  " * with_id + f"{who} {what}, until {local_time(question.deadline)}",
        *(f"  | {line}" for line in text.split("\n")),
        *options,
        *(f"  always allows: {grant}" for grant in question.grants),
    ]


def _permission(text: str) -> str:
    """A question's text, where it is a tool's name and its arguments."""
    tool, _, arguments = text.partition(" ")
    return f"{tool}\n{_spelt(arguments)}" if arguments.startswith("{") else text


def _spelt(arguments: str) -> str:
    """A line for each, and a block for one that has several."""
    with suppress(ValueError, AttributeError, RecursionError):
        lines = []
        for name, value in json.loads(arguments).items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            gap = "\n  " if "\n" in text else " "
            lines.append(f"{one_line(name)}:{gap}" + text.replace("\n", "\n  "))
        return "\n".join(lines)
    return arguments


def _marks(event: Event) -> str:
    marks = [
        event.mode not in (Mode.STEER, Mode.QUEUE) and event.mode,
        event.attempt and "again",
        event.replayed and "replayed",
    ]
    return "".join(f" ({mark})" for mark in marks if mark)


def _said(event: Event, heading: str, text: str | None = None) -> Iterator[str]:
    yield one_line(f"{local_time(event.at)}  {heading}")
    if text := event.text if text is None else text:
        yield from _indented(text, event, "    ")


def _indented(text: str, event: Event, margin: str) -> Iterator[str]:
    for line in text.replace("\r\n", "\n").rstrip("\n").split("\n"):
        yield (margin + line).rstrip(" ")
    if event.cut:
        yield f"  [{event.cut:,} more characters were not kept]"
