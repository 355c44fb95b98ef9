"""Putting a question to a person. It goes out in the agent's progress, and the answer comes back in
its control key.

A question outlives a turn that is cut short, on another hive too. The turn that runs again takes it
up by asking the same, and so gets an answer that was given meanwhile.
"""

import secrets
from collections.abc import Callable, Container
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from swarm_wire.agent_events import EventType
from swarm_wire.agent_progress import MAX_QUESTIONS, Question, QuestionKind
from swarm_wire.alerts import Alert, AlertCode

if TYPE_CHECKING:
    from hive_agent.parts import Parts

_LAST_MOMENT = timedelta(seconds=1)
"""The controller takes an answer until the deadline, and then has yet to store it."""


@dataclass(frozen=True)
class Asker:
    subagent: str | None = None
    guest: bool = False
    mail: tuple[str, ...] = ()
    """The ids of the mail that started its turn."""


class NoAnswer(Exception):
    """Its text is a sentence for the model."""


class Questions:
    def __init__(self, parts: "Parts") -> None:
        self._parts = parts
        self._awaited: set[str] = set()

    async def ask(
        self, kind: QuestionKind, text: str, options: tuple[str, ...], asker: Asker
    ) -> str:
        """Raises `NoAnswer`."""
        same = (
            question
            for question in self.left_open(asker)
            if (question.kind, question.text, question.options) == (kind, text, options)
        )
        question = next(same, None) or self._open(kind, text, options, asker)
        self._awaited.add(question.id)
        self._parts.presence.show(questions=len(self._awaited))
        try:
            answer = await self._wait(question)
        finally:
            self._awaited.remove(question.id)
            self._parts.presence.show(questions=len(self._awaited))
        self._close(
            lambda one: one is question, "expired" if answer is None else "answered", answer
        )
        if answer is None:
            raise NoAnswer("The operator did not answer in time. That means no.")
        await self._parts.progress.flush()  # Or after a crash one yes could be used twice.
        return answer

    def left_open(self, asker: Asker) -> list[Question]:
        """Those that a turn which was cut short has left, and that can still have an answer."""
        return [
            question
            for question in self._parts.progress.value.questions
            if question.subagent == asker.subagent
            and question.message_id in asker.mail
            and question.id not in self._awaited
            and not self._lapsed(question)
        ]

    def withdraw(self, subagent: str | None) -> None:
        """For when no turn is going to take them up."""
        self._close(lambda question: question.subagent == subagent, "withdrawn")

    def withdraw_strays(self, subagents: Container[str]) -> None:
        """Those of subagents that stayed behind on another hive."""
        self._close(lambda one: bool(one.subagent and one.subagent not in subagents), "withdrawn")

    def _open(
        self, kind: QuestionKind, text: str, options: tuple[str, ...], asker: Asker
    ) -> Question:
        parts, now = self._parts, self._parts.link.now()
        if not (seconds := parts.settings.control.value.question_seconds):
            raise NoAnswer("The operator takes no questions. That means no.")
        self._close(lambda one: one.id not in self._awaited and self._lapsed(one), "expired")
        if len(parts.progress.value.questions) >= MAX_QUESTIONS:
            raise NoAnswer(f"{MAX_QUESTIONS} questions are open already. Take it as a no.")
        question = Question(
            f"{parts.spec.name}:{secrets.token_hex(4)}",
            kind,
            text,
            asked_at=now,
            deadline=now + timedelta(seconds=seconds),
            options=options,
            subagent=asker.subagent,
            guest=asker.guest,
            message_id=asker.mail[0],
        )
        parts.progress.set_questions([*parts.progress.value.questions, question])
        about = {"message_id": question.id, "subagent": asker.subagent}
        parts.events.add(EventType.QUESTION_ASKED, mode=kind, text=text, **about)
        return question

    async def _wait(self, question: Question) -> str | None:
        parts = self._parts
        while self._answer_to(question) is None:
            left = (question.deadline + _LAST_MOMENT - parts.link.now()).total_seconds()
            if left <= 0:
                await parts.settings.read()
                break
            await parts.bell.wait(left)
        return self._answer_to(question)

    def _answer_to(self, question: Question) -> str | None:
        return self._parts.settings.control.value.answers.get(question.id)

    def _lapsed(self, question: Question) -> bool:
        return self._answer_to(question) is None and question.deadline < self._parts.link.now()

    def _close(self, which: Callable[[Question], bool], how: str, text: str | None = None) -> None:
        parts = self._parts
        if not (closed := list(filter(which, parts.progress.value.questions))):
            return
        parts.progress.set_questions([q for q in parts.progress.value.questions if q not in closed])
        for question in closed:
            if how == "expired":
                parts.incidents.report(question.id, _expired(parts.spec.name, question))
            parts.events.add(
                EventType.QUESTION_CLOSED,
                message_id=question.id,
                code=how,
                text=text,
                subagent=question.subagent,
            )


def _expired(agent: str, question: Question) -> Alert:
    what = "a permission" if question.kind == QuestionKind.PERMISSION else "a question"
    return Alert(
        AlertCode.QUESTION_EXPIRED,
        f"{what} got no answer in time, which meant no: {question.text[:300]}",
        f"send it word if that was wrong; then run `swarm-controller dismiss {agent}`",
    )
