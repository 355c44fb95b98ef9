"""Putting a question to a person. It goes out in the agent's progress, and the answer comes back in
its control key.

A question outlives a turn that is cut short, on another hive too. The turn that runs again takes it
up by asking the same, and so gets an answer that was given meanwhile.
"""

import secrets
from collections.abc import Callable, Container
from dataclasses import dataclass
from datetime import timedelta

from hive_agent.core.toolbox import Caller
from hive_agent.state.header import HeaderPublisher
from hive_agent.state.incidents import Incidents
from hive_agent.state.progress import ProgressKeeper
from hive_agent.state.settings import LiveSettings
from swarm_wire.agent_events import EventType
from swarm_wire.agent_progress import MAX_QUESTIONS, Question, QuestionKind
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.link import Link

_LAST_MOMENT = timedelta(seconds=1)
"""The controller takes an answer until the deadline, and then has yet to store it."""


class QuestionUnanswered(Exception):
    """Its text is a sentence for the model."""


@dataclass
class Questions:
    agent: str
    link: Link
    events: EventLog
    settings: LiveSettings
    progress: ProgressKeeper
    incidents: Incidents
    header: HeaderPublisher

    def __post_init__(self) -> None:
        self._awaited: dict[str, Question] = {}

    async def ask(
        self,
        kind: QuestionKind,
        text: str,
        options: tuple[str, ...],
        caller: Caller,
        grants: tuple[str, ...] = (),
    ) -> str:
        """Raises `QuestionUnanswered`."""
        same = (
            question
            for question in self.left_open(caller)
            if (question.kind, question.text, question.options) == (kind, text, options)
        )
        return await self.answer_to(
            next(same, None) or self.open(kind, text, options, caller, grants)
        )

    async def answer_to(self, question: Question) -> str:
        """Waits for it, and closes the question. Raises `QuestionUnanswered`."""
        self._awaited[question.id] = question
        self._show()
        try:
            answer = await self._wait(question)
        finally:
            del self._awaited[question.id]
            self._show()
        self._close(
            lambda one: one.id == question.id, "expired" if answer is None else "answered", answer
        )
        if answer is None:
            raise QuestionUnanswered("The operator did not answer in time. That means no.")
        await self.progress.flush()  # Or after a crash one yes could be used twice.
        return answer

    def left_open(self, caller: Caller) -> list[Question]:
        """Those that a turn which was cut short has left, and that can still have an answer."""
        return [
            question
            for question in self.progress.value.questions
            if question.subagent == caller.subagent
            and question.message_id in caller.mail
            and question.id not in self._awaited
            and not self._lapsed(question)
        ]

    def withdraw(self, subagent: str | None) -> None:
        """For when no turn is going to take them up."""
        self._close(lambda one: bool(one.message_id) and one.subagent == subagent, "withdrawn")

    def withdraw_strays(self, subagents: Container[str]) -> None:
        """Those of subagents that stayed behind on another hive."""
        self._close(lambda one: bool(one.subagent and one.subagent not in subagents), "withdrawn")

    def open(
        self,
        kind: QuestionKind,
        text: str,
        options: tuple[str, ...],
        caller: Caller,
        grants: tuple[str, ...],
    ) -> Question:
        """Raises `QuestionUnanswered`. For a `caller` with no mail, it outlasts any turn."""
        now = self.link.now()
        if not (seconds := self.settings.control.question_seconds):
            raise QuestionUnanswered("The operator takes no questions. That means no.")
        self._close(lambda one: one.id not in self._awaited and self._lapsed(one), "expired")
        if len(self.progress.value.questions) >= MAX_QUESTIONS:
            raise QuestionUnanswered(
                f"{MAX_QUESTIONS} questions are open already. Take it as a no."
            )
        question = Question(
            f"{self.agent}:{secrets.token_hex(4)}",
            kind,
            text,
            asked_at=now,
            deadline=now + timedelta(seconds=seconds),
            options=options,
            subagent=caller.subagent,
            guest=caller.guest,
            message_id=caller.mail[0] if caller.mail else None,
            grants=grants,
        )
        self.progress.set_questions([*self.progress.value.questions, question])
        about = {"message_id": question.id, "subagent": caller.subagent}
        self.events.add(EventType.QUESTION_ASKED, mode=kind, text=text, **about)
        return question

    def _show(self) -> None:
        in_a_turn = any(question.message_id for question in self._awaited.values())
        self.header.show_questions(len(self._awaited), waits=in_a_turn)

    async def _wait(self, question: Question) -> str | None:
        while self._given(question) is None:
            left = (question.deadline + _LAST_MOMENT - self.link.now()).total_seconds()
            if left <= 0:
                await self.settings.read()
                break
            await self.settings.changed.wait(left)
        return self._given(question)

    def _given(self, question: Question) -> str | None:
        return self.settings.control.answers.get(question.id)

    def _lapsed(self, question: Question) -> bool:
        return self._given(question) is None and question.deadline < self.link.now()

    def _close(self, which: Callable[[Question], bool], how: str, text: str | None = None) -> None:
        if not (closed := list(filter(which, self.progress.value.questions))):
            return
        self.progress.set_questions([q for q in self.progress.value.questions if q not in closed])
        for question in closed:
            if how == "expired":
                self.incidents.report(question.id, _expired(self.agent, question))
            self.events.add(
                EventType.QUESTION_CLOSED,
                message_id=question.id,
                code=how,
                text=text,
                subagent=question.subagent,
            )


def _expired(agent: str, question: Question) -> Alert:
    what = "a question" if question.kind == QuestionKind.QUESTION else "a permission"
    return Alert(
        AlertCode.QUESTION_EXPIRED,
        f"{what} got no answer in time, which meant no: {question.text[:300]}",
        f"send it word if that was wrong; then run `swarm-controller dismiss {agent}`",
    )
